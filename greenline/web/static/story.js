// The tabs of a feature: its conversation, verdicts and evidence.

import { h } from "./dom.js";
import { clock, date } from "./format.js";
import { scoreBars } from "./gauges.js";

const SHORT = { lines: 8, characters: 700 };

/** One entry of a history. Long text starts folded, unless it is what the reader came for. */
export function drawItem({ time, kind, title, text, failed }) {
  const head = [h("time", {}, kind === "note" ? date(time) : clock(time)), h("b", {}, title)];
  const attributes = { class: `item ${kind}${failed ? " failed" : ""}` };
  if (!text.trim()) return h("div", attributes, h("div", { class: "head" }, head));
  const short = text.length <= SHORT.characters && text.split("\n").length <= SHORT.lines;
  const open = short || ["reply", "verdict"].includes(kind);
  const body = h("pre", { tabindex: short ? null : 0 }, text.replace(/\x1b\[[0-9;]*m/g, "").trimEnd());
  return h("details", { ...attributes, open }, h("summary", { class: "head" }, head), body);
}

export const isVerdict = (item) => ["step", "run", "verdict", "landed", "note"].includes(item.kind);

export function drawEvidence({ feature, commit, scores, quality, proof: words }) {
  const { proof, evidence } = feature.follow_up ?? feature;
  const code = (text) => text && h("code", {}, text);
  const facts = {
    Command: code(feature.verification) || "None yet",
    Evidence: code(evidence) || "None: only the verifier writes it, when the feature lands",
    Commit: feature.commits.length > 0 ? feature.commits.map((each) => h("div", {}, code(each))) : code(commit),
    Proof: words,
    Tests: proof?.tests.length > 0 && proof.tests.map((name) => h("div", {}, code(name))),
    Needs: [...feature.depends_on, ...(feature.follow_up ?? feature).relies_on].join(", "),
    Size: quality && `+${quality.added} −${quality.removed} in ${quality.files} file${quality.files === 1 ? "" : "s"}`,
    Complexity: quality?.most_complex && [`${quality.max_complexity} at most, in `, code(quality.most_complex)],
    Linter: quality?.lint && [`${quality.lint.findings} new findings from `, code(quality.lint.command)],
    Scores: scores && [
      scoreBars(scores),
      `${scores.total.toFixed(2)} in all, against a threshold of ${scores.threshold}`,
    ],
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}
