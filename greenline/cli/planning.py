"""A list's plan, as text for the terminal, as a Mermaid graph and as JSON."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from greenline.cli.text import duration, one_line
from greenline.features.advice import advice, cannot_fail, out_of_reach
from greenline.features.feature import Feature
from greenline.features.kinds import given_kind, needs_red_test
from greenline.features.reading import FeatureList
from greenline.features.schedule import schedule
from greenline.features.source import some
from greenline.flows.files import BUILT_IN
from greenline.flows.routing import AUTO, load_rules, route
from greenline.settings import Settings

_PATH_SHOWN = 30
_SAID_ONCE_FROM = 3  # features that have the same kind, or the same flow, for the same reason
_WITHOUT_AN_EARLY_TESTER = ("direct", "fast", "pipeline")
_STYLES = {
    "done": "fill:#dafbe1,stroke:#1a7f37,color:#1f2328",
    "blocked": "fill:#ffebe9,stroke:#cf222e,color:#1f2328",
    "critical": "stroke-width:3px",
}


class Plan:
    def __init__(self, listed: FeatureList, settings: Settings, root: Path) -> None:
        """Raises Refusal for a flow or a rule that a run would refuse."""
        self._listed, self._settings = listed, settings
        # What a person has stopped holds its dependents, as a blocked feature does.
        self._features = tuple(f.but(state="blocked") if f.dropped or f.cancelled else f for f in listed.features)
        rules = load_rules(settings, root)
        self._done = [f for f in self._features if f.state == "passing" or f.unverified]
        self._blocked = [f for f in listed.features if f.state == "blocked"]
        done = {feature.id for feature in self._done}
        self._routes = {
            f.id: route(f, settings, rules) for f in listed.features if not (f.id in done or f.dropped or f.cancelled)
        }
        self._schedule = schedule(self._features, settings.workers)
        self._critical = [feature.id for feature in self._schedule.critical_path]
        self.warnings = [*listed.warnings, *advice(self._features)]
        self.warnings += out_of_reach(self._to_build, settings)
        self.warnings += self._hidden_failures()
        self._check_flows(root)

    def _hidden_failures(self) -> Iterator[str]:
        owners: dict[str | None, list[str]] = {self._settings.check: ["check"]}
        for feature in self._to_build:
            for command in (feature.verification, feature.holdout):
                if command and not cannot_fail(command):  # `advice` has warned of such a one.
                    owners.setdefault(command, []).append(feature.id)
        for command, names in owners.items():
            if not command or not re.search(r"[;\n]|\|\|", command):
                continue
            from greenline.gate.commands.hidden_steps import hidden_steps  # It is slow to load, and seldom needed.

            if steps := hidden_steps(command):
                hidden = some([f"`{one_line(step, 60)}`" for step in steps])
                yield f"{some(names)}: the command passes even if {hidden} fails. Join its steps with `&&` alone."

    def _check_flows(self, root: Path) -> None:
        settings = self._settings
        taken = {settings.flow, *(chosen.flow for chosen in self._routes.values())}
        own = taken.difference([AUTO], (path.stem for path in BUILT_IN.glob("*.toml")))
        if own and settings.plugins:
            self.warnings.append(f"the flow {some(sorted(own))} is not checked here, since that may run your plugins.")
        elif own or (settings.approve and not settings.plugins):
            from greenline.flows.loading import load_flows

            load_flows(self._features, settings, root)

    @property
    def _to_build(self) -> list[Feature]:
        return [feature for feature in self._features if feature.id in self._routes]

    def _kind(self, feature: Feature) -> tuple[str | None, str]:
        """None where it is not yet known."""
        if given := given_kind(feature):
            return given
        if feature.verification:
            return "feature", "the list gives no kind"
        if self._routes[feature.id].flow in _WITHOUT_AN_EARLY_TESTER:
            return "feature", "the list gives no kind, and no tester comes before its developer"
        return None, "left to the tester"

    def json(self) -> dict[str, Any]:
        return {
            "list": str(self._listed.path),
            "dialect": self._listed.dialect,
            "branch": self._settings.branch,
            "features": [feature.native() for feature in self._listed.features],
            "flows": {name: {"flow": r.flow, "why": r.why, "model": r.model} for name, r in self._routes.items()},
            "kinds": {f.id: dict(zip(("kind", "why"), self._kind(f), strict=True)) for f in self._to_build},
            "critical_path": self._critical,
            "useful_workers": self._schedule.useful_workers,
            "warnings": self.warnings,
        }

    def text(self) -> Iterator[str]:
        planned, critical = self._schedule, set(self._critical)
        width = max((len(one_line(feature.id, 40)) for feature in self._features), default=0)
        groups = {f"Wave {number}": wave for number, wave in enumerate(planned.waves, 1)}
        groups |= {
            "Blocked": self._blocked,
            "Dropped or cancelled": [f for f in self._features if f.dropped or f.cancelled],
            "Held by a blocked feature": planned.held,
            "Done, the list says": [feature for feature in self._done if not feature.proof],
            "Landed": [feature for feature in self._done if feature.proof],
        }
        usual = self._usual()
        yield one_line(self._listed.origin, 500)
        for heading, features in groups.items():
            yield from ("", heading) if features else ()
            for feature in features:
                mark = "*" if feature.id in critical else " "
                yield f"{mark} {one_line(feature.id, 40):{width}}  {one_line(feature.title, 100)}"
                own = (detail for detail in self._details(feature) if detail not in usual)
                yield from (f"  {'':{width}}  {one_line(detail, 160)}" for detail in own)
        if usual:
            yield from ("", "Where nothing else is said", *(f"  {one_line(detail, 160)}" for detail in usual))
        yield ""
        yield from self._totals()

    def _usual(self) -> list[str]:
        """Return the commonest kind and flow, where so many features have them that they are said once."""
        fresh = [feature for feature in self._to_build if not feature.follow_up]
        commonest = (Counter(map(line, fresh)).most_common(1) for line in (self._kind_line, self._flow_line))
        return [line for found in commonest for line, times in found if times >= _SAID_ONCE_FROM]

    def _details(self, feature: Feature) -> Iterator[str]:
        if order := feature.follow_up:
            yield feature.blocker or f"to {order.action}: {order.comment}".removesuffix(": ")
            return
        is_to_build = feature.id in self._routes
        if feature.verification:
            yield f"$ {feature.verification}"
        if is_to_build:
            yield self._kind_line(feature)
        if feature.depends_on:
            yield f"after {some(list(feature.depends_on))}"
        if is_to_build:
            is_blocked = feature.state == "blocked"
            yield f"blocker: {feature.blocker or 'none given'}" if is_blocked else self._flow_line(feature)

    def _kind_line(self, feature: Feature) -> str:
        kind, why = self._kind(feature)
        if not kind:
            return f"no command; its kind and its test are {why}"
        needs_test = needs_red_test(feature) and not feature.verification
        return f"kind {kind}: {why}" + "; with no command, it needs a new test" * needs_test

    def _flow_line(self, feature: Feature) -> str:
        chosen = self._routes[feature.id]
        why = chosen.why if needs_red_test(feature) or "test" not in chosen.why else "its kind needs no tester"
        return f"flow {chosen.flow}{f' with {chosen.model}' if chosen.model else ''}: {why}"

    def _totals(self) -> Iterator[str]:
        planned, workers = self._schedule, self._settings.workers
        to_build = [feature for wave in planned.waves for feature in wave]
        counts = Counter(done=len(self._done), blocked=len(self._blocked), held=len(planned.held))
        yield ", ".join([f"{len(to_build):,} to build", *(f"{n:,} {what}" for what, n in (+counts).items())]) + "."
        if unchecked := sum(not feature.verification for feature in self._done):
            yield f"Done with no command: {unchecked:,}. A run leaves those out, and shows them as unverified."
        if not to_build:
            return
        path = [one_line(name, 40) for name in self._critical]
        if len(path) > _PATH_SHOWN:
            path[_PATH_SHOWN - 5 : -5] = [f"({len(path) - _PATH_SHOWN:,} more)"]
        guessed = sum(feature.estimate is None for feature in to_build)
        timed = guessed < len(to_build)
        length = f"{len(self._critical):,} feature{'s' * (len(self._critical) > 1)}"
        length += f", {duration(planned.critical_minutes * 60)}" * timed
        yield f"Critical path (*): {' → '.join(path)} ({length})"
        useful = planned.useful_workers
        yield f"Workers: it can use {useful:,} at once, and --workers is {workers}."
        if timed:
            basis = f" Features with no estimate ({guessed:,}) count as a minute each." * bool(guessed)
            yield f"By the estimates it takes {duration(planned.minutes * 60)}.{basis}"

    def mermaid(self) -> Iterator[str]:
        """Nodes have names of our own, since an id may be a keyword or hold any character."""
        nodes = {feature.id: f"n{number}" for number, feature in enumerate(self._features, 1)}
        critical = set(zip(self._critical, self._critical[1:], strict=False))
        yield "flowchart LR"
        for feature in self._features:
            label = f"{one_line(feature.id, 40)}: {one_line(feature.title, 50)}"
            yield f'  {nodes[feature.id]}["{_quoted(label)}"]'
        for feature in self._features:
            for need in feature.depends_on:
                yield f"  {nodes[need]} {'==>' if (need, feature.id) in critical else '-->'} {nodes[feature.id]}"
        members = {"done": [f.id for f in self._done], "blocked": [f.id for f in self._blocked]}
        for style, names in (members | {"critical": self._critical}).items():
            if names:
                yield f"  classDef {style} {_STYLES[style]}"
                yield f"  class {','.join(nodes[name] for name in names)} {style}"


def _quoted(label: str) -> str:
    """Each mark that Mermaid or HTML could act on becomes an entity code."""
    return re.sub(r"""["#$%&*;<>@\[\\\]^`{|}~!]|(?<=fa):""", lambda found: f"#{ord(found[0])};", label)
