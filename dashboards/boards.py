"""What each dashboard shows."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.panels import Steps, bars, board, figure, graph

_HIGH_IS_GOOD: Steps = ((None, "red"), (0.5, "orange"), (0.8, "green"))
_HIGH_IS_BAD: Steps = ((None, "green"), (0.8, "orange"), (0.95, "red"))
_NONE_IS_GOOD: Steps = ((None, "green"), (1, "orange"))


@dataclass(frozen=True)
class Series:
    """Writes PromQL that obeys the dashboard's variables."""

    variables: tuple[str, ...] = ()

    def now(self, metric: str, *matchers: str) -> str:
        chosen = (f'{label}=~"${label}"' for label in ("instance", *self.variables))
        return f"greenline_{metric}{{{', '.join((*chosen, *matchers))}}}"

    def last(self, metric: str, *matchers: str) -> str:
        """The latest value in the time range, which outlasts the end of a run. An earlier run's series are left out."""
        series, started = self.now(metric, *matchers), BATCH.now("start_time_seconds")
        seen = f"max_over_time(timestamp({series})[$__range:2s])"
        current = f"{seen} >= on (instance) group_left last_over_time({started}[$__range])"
        return f"(last_over_time({series}[$__range]) and {current})"

    def rate(self, metric: str, *matchers: str) -> str:
        """A series that was born in the window, as a role's is with its first call, counts from zero."""
        series, window = self.now(metric, *matchers), "[$__rate_interval]"
        scrapes = f"count_over_time({BATCH.now('workers')}{window})"
        born = f"count_over_time({series}{window}) < on (instance) group_left {scrapes}"
        return f"(({series} and {born}) * 1000 / $__rate_interval_ms or rate({series}{window}))"

    def quantiles(self, metric: str, by: str) -> dict[str, str]:
        buckets = f"sum by (le, {by}) ({self.rate(f'{metric}_bucket')})"
        shares = {"median": 0.5, "95th percentile": 0.95}
        return {f"{{{{{by}}}}} {name}": f"histogram_quantile({share}, {buckets})" for name, share in shares.items()}


BATCH, ROLE, MODEL, CALLER = map(Series, ((), ("role",), ("provider", "model"), ("provider", "model", "role")))


def _hit_rate(over: Callable[..., str], by: str = "") -> str:
    """Models that do not report their cache are left out."""
    read, sent = over("tokens_total", 'kind="cache_read"'), over("tokens_total", 'kind!="output"')
    return f"sum by ({by}) ({read}) / sum by ({by}) ({sent} and on (provider, model) {read})"


def cost() -> Dashboard:
    spent, uncached = (f"sum({CALLER.last(name)})" for name in ("cost_dollars_total", "uncached_cost_dollars_total"))
    panels = [
        figure(
            "Cache hit rate",
            "Input tokens read from the cache, of all input tokens.",
            "percentunit",
            _hit_rate(CALLER.last),
            _HIGH_IS_GOOD,
        ),
        figure("Cost", "Of every batch in the log, for models whose price is known.", "currencyUSD", spent),
        figure(
            "Saved by the cache",
            "The same calls' price with no cache, less their cost.",
            "currencyUSD",
            f"{uncached} - {spent}",
        ),
        figure(
            "Cap used",
            "The tightest of --budget and --max-tokens.",
            "percentunit",
            f"max({BATCH.last('cap_used_ratio')})",
            _HIGH_IS_BAD,
            empty="no cap",
        ),
        graph(
            "Hit rate by role",
            "It starts low and climbs as conversations grow. If it falls, see the misses.",
            "percentunit",
            {"{{role}}": _hit_rate(CALLER.rate, "role")},
        ),
        bars(
            "Misses by cause",
            "Calls that read less from the cache than a warm call would.",
            "short",
            "cause",
            CALLER.last("cache_misses_total"),
        ),
        graph(
            "Tokens a minute",
            "Fresh, cache_read and cache_write add up to the input.",
            "short",
            {"{{kind}}": f"60 * sum by (kind) ({CALLER.rate('tokens_total')})"},
            stacked=True,
        ),
        graph(
            "Cost an hour",
            "At the present pace, by model.",
            "currencyUSD",
            {"{{provider}}:{{model}}": f"3600 * sum by (provider, model) ({CALLER.rate('cost_dollars_total')})"},
            stacked=True,
        ),
        bars(
            "Tokens by kind",
            "As the providers reported them.",
            "short",
            "kind",
            CALLER.last("tokens_total"),
        ),
        bars(
            "Cost by role",
            "Which role the money goes to.",
            "currencyUSD",
            "role",
            CALLER.last("cost_dollars_total"),
        ),
    ]
    labels = dict.fromkeys(CALLER.variables, "greenline_calls_total")
    return board("cost", "cache and cost", "How much is read from the cache, and what the rest costs.", labels, panels)


def progress() -> Dashboard:
    def features(state: str) -> str:
        matcher = f'state="{state}"'
        return f"sum({BATCH.last('features', matcher)})"

    trains = f"sum({BATCH.last('train_length_sum')}) / sum({BATCH.last('train_length_count')})"
    panels = [
        figure(
            "Verified completion rate",
            "Passing features, of those that were activated.",
            "percentunit",
            f"avg({BATCH.last('verified_completion_ratio')})",
            _HIGH_IS_GOOD,
        ),
        figure("Passing", "Features of the latest batch that the verifier saw hold.", "short", features("passing")),
        figure("Blocked", "`greenline log ID` says why.", "short", features("blocked"), _NONE_IS_GOOD),
        figure("Mean train length", "Features that landed together.", "short", trains, empty="none landed"),
        figure(
            "Waiting for you",
            "Blocked features that need an approval or an answer.",
            "short",
            f"sum({BATCH.last('waiting_features')})",
            _NONE_IS_GOOD,
        ),
        figure(
            "To review",
            "Passing features with lines that a person should read.",
            "short",
            f"sum({BATCH.last('review_features')})",
            _NONE_IS_GOOD,
        ),
        figure(
            "Only nothing broke",
            "Passing features whose proof shows no new behaviour.",
            "short",
            f"sum({BATCH.last('unproved_features')})",
        ),
        figure(
            "Fix rounds", "Times that work went back to its author.", "short", f"sum({BATCH.last('fix_rounds_total')})"
        ),
        graph(
            "Features by state",
            "Of each branch's latest batch.",
            "short",
            {"{{state}}": f"sum by (state) ({BATCH.now('features')})"},
            stacked=True,
        ),
        graph(
            "Landings and fix rounds",
            "Running totals. Fix rounds that outgrow landings point to a weak model or unclear features.",
            "short",
            {
                "landed": f"sum({BATCH.now('landed_features_total')})",
                "fix rounds": f"sum({BATCH.now('fix_rounds_total')})",
            },
        ),
        bars(
            "Gate refusals by reason",
            "Candidates that the verifier sent back.",
            "short",
            "reason",
            BATCH.last("gate_refusals_total"),
        ),
        bars(
            "The verifier's time",
            "Spent in the project's commands, by their purpose.",
            "s",
            "purpose",
            BATCH.last("command_duration_seconds_sum"),
        ),
        bars(
            "Where the time went",
            "Summed over work that runs side by side.",
            "s",
            "part",
            BATCH.last("spent_seconds_total"),
        ),
    ]
    return board("progress", "progress and the gate", "What has landed, and what the verifier refused.", {}, panels)


def fleet() -> Dashboard:
    calls = {
        f"{{{{model}}}} {name}": f"sum by (model) ({MODEL.now(f'calls_{name}')})"
        for name in ("in_flight", "waiting", "allowed")
    }
    panels = [
        figure("Running batches", "Neither ended nor paused.", "short", f"sum({BATCH.last('running_batches')})"),
        figure(
            "Paused batches",
            "`greenline status` says why.",
            "short",
            f"sum({BATCH.last('paused_batches')})",
            _NONE_IS_GOOD,
        ),
        figure("Workers", "Features that may be in progress at once.", "short", f"sum({BATCH.last('workers')})"),
        figure(
            "Failed calls",
            "Each was tried again, or paused its batch.",
            "short",
            f"sum({MODEL.last('call_errors_total')})",
            _NONE_IS_GOOD,
            empty="0",
        ),
        graph(
            "Busy workers",
            "Tasks that an actor is working on.",
            "short",
            {"{{role}}": f"sum by (role) ({ROLE.now('busy_workers')})"},
            stacked=True,
        ),
        graph(
            "Queue depth",
            "Tasks that wait for an actor. It should stay near zero.",
            "short",
            {"{{role}}": f"sum by (role) ({ROLE.now('queue_depth')})"},
            stacked=True,
        ),
        graph(
            "Calls at once",
            "`allowed` appears once a provider has refused a call, and rises as it recovers.",
            "short",
            calls,
        ),
        graph(
            "Errors a minute",
            "`throttled` is a 429, and `overloaded` a 529 or a 503.",
            "short",
            {"{{fault}}": f"60 * sum by (fault) ({MODEL.rate('call_errors_total')})"},
            stacked=True,
        ),
        graph(
            "Call latency",
            "From the request to the reply's end.",
            "s",
            MODEL.quantiles("call_duration_seconds", "model"),
        ),
        graph(
            "Wait before a call",
            "For a rate limit, a warm cache or room under a cap.",
            "s",
            MODEL.quantiles("call_wait_seconds", "model"),
        ),
    ]
    labels = dict.fromkeys(MODEL.variables, "greenline_calls_total") | {"role": "greenline_busy_workers"}
    return board("fleet", "the fleet", "What the actors do, and how the providers answer.", labels, panels)


def rendered() -> dict[str, str]:
    """Each dashboard's JSON, by its file's name."""
    return {
        f"{make.__name__}.json": json.dumps(make(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for make in (cost, progress, fleet)
    }
