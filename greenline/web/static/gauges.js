// The batch's figures. One that is unknown shows as a dash, never as zero.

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

/** A cap is for this batch. Without one, the figure is for all the batches that built these features. */
function spend({ usage, overall, budget, max_tokens: most }) {
  let [cost, used] = [usage.cost_usd, tokens(usage)];
  const before = tokens(overall.usage) > used ? ` · ${dollars(overall.usage.cost_usd)} with earlier batches` : "";
  const caps = [
    budget && cost != null && [cost / budget, dollars(cost), `of ${dollars(budget)} · ${count(used)} tokens`],
    most && used != null && [used / most, count(used), `of ${count(most)} tokens · ${dollars(cost)}`],
  ];
  const [nearest] = caps.filter(Boolean).sort((one, other) => other[0] - one[0]);
  if (nearest) return gauge("Spend", nearest[1], nearest[0], nearest[2] + before, nearest[0] > 0.85);
  [cost, used] = [overall.usage.cost_usd, tokens(overall.usage)];
  if (used == null) return gauge("Spend", "–", null, "usage is not reported");
  if (cost == null) return gauge("Spend", count(used), null, "tokens · price unknown");
  return gauge("Spend", dollars(cost), null, `${count(used)} tokens · no cap`);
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
  const [{ usage, completion_rate: rate }, { scores }] = [batch.overall, batch];
  const share = cacheShare(usage);
  const cached =
    share == null ? "nothing reported" : `${count(usage.cached_tokens)} of ${count(usage.input_tokens)} input`;
  return [
    gauge("Completion rate", percent(rate), rate, rate == null ? "nothing has started" : "of those started"),
    gauge("Cache hit rate", percent(share), share, cached),
    spend(batch),
    h("div", { class: "gauge card" }, h("h3", {}, "Where this batch's time went"), timeBars(batch.seconds)),
    scores && h("div", { class: "gauge card" }, h("h3", {}, "Mean scores"), scoreBars(scores)),
  ];
}
