// The batch's figures, with labelled totals beside them. One that is unknown shows as a dash, never as zero.

import { h } from "./dom.js";
import { cacheShare, count, dollars, duration, percent, tokens } from "./format.js";

export const SCORES = ["reasonableness", "executability", "satisfaction"];

function bar(name, share, warns = false) {
  const filled = h("span", { class: warns && "warns" });
  filled.style.width = `${Math.min(1, share ?? 0) * 100}%`;
  const meter = { role: "meter", "aria-label": name, "aria-valuenow": Math.min(100, Math.round(share * 100)) };
  return h("div", { class: "bar", ...(share == null ? {} : meter) }, filled);
}

function gauge(name, figure, share, remark, warns) {
  const parts = [h("h3", {}, name), h("strong", {}, figure), bar(name, share, warns), h("p", {}, remark)];
  return h("div", { class: "gauge card" }, parts);
}

/** It shows what counts against a cap, which includes calls that were cut off, at their worst case. */
function spend({ usage, charged, overall, budget, max_tokens: most }) {
  const { cost_usd: cost } = budget || most ? charged : usage;
  const used = tokens(budget || most ? charged : usage);
  const all = overall.usage.cost_usd == null ? `${count(tokens(overall.usage))} tokens` : dollars(overall.usage.cost_usd);
  const before = tokens(overall.usage) > tokens(usage) ? ` · ${all} over all batches` : "";
  const caps = [
    budget && cost != null && [cost / budget, dollars(cost), `of ${dollars(budget)} · ${count(used)} tokens`],
    most && used != null && [used / most, count(used), `of ${count(most)} tokens · ${dollars(cost)}`],
  ];
  const [nearest] = caps.filter(Boolean).sort((one, other) => other[0] - one[0]);
  if (nearest) return gauge("Spend", nearest[1], nearest[0], nearest[2] + before, nearest[0] > 0.85);
  if (used == null) return gauge("Spend", "–", null, "usage is not reported");
  if (cost == null) return gauge("Spend", count(used), null, `tokens · price unknown${before}`);
  return gauge("Spend", dollars(cost), null, `${count(used)} tokens · no cap${before}`);
}

export function scoreBars(scores) {
  const row = (name) => [h("span", {}, name), bar(name, scores?.[name]), h("b", {}, scores?.[name].toFixed(2) ?? "–")];
  return h("div", { class: "scores" }, SCORES.map(row));
}

function timeBars(seconds) {
  const whole = Object.values(seconds).reduce((sum, part) => sum + part, 0);
  const row = ([name, part]) => [h("span", {}, name), bar(name, whole ? part / whole : null), h("b", {}, duration(part))];
  return h("div", { class: "scores times" }, Object.entries(seconds).map(row));
}

export function drawGauges(batch) {
  const { usage, completion_rate: rate, scores, overall } = batch;
  const overAll = (total, own) => (total != null && total !== own ? ` · ${percent(total)} over all batches` : "");
  const started = rate == null ? "nothing has started" : "of those started";
  const share = cacheShare(usage);
  const cached =
    share == null ? "nothing reported" : `${count(usage.cached_tokens)} of ${count(usage.input_tokens)} input`;
  return [
    gauge("Completion rate", percent(rate), rate, started + overAll(overall.completion_rate, rate)),
    gauge("Cache hit rate", percent(share), share, cached + overAll(cacheShare(overall.usage), share)),
    spend(batch),
    h("div", { class: "gauge card" }, h("h3", {}, "Where this batch's time went"), timeBars(batch.seconds)),
    scores && h("div", { class: "gauge card" }, h("h3", {}, "Mean scores"), scoreBars(scores)),
  ];
}
