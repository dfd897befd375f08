// What stands above a batch, in the order of the morning's questions: a pause, who needs you, what landed, the result.

import { order } from "./actions.js";
import { prose } from "./change.js";
import { byId, h, redraw } from "./dom.js";
import { clock, tokens } from "./format.js";
import { link } from "./route.js";

const NAMED = 12; // rows of a list, before it is opened
const WAITS = { answer: "asks: ", approval: "waits for your approval: " };

const needsYou = (card) => ["waiting", "blocked"].includes(card.shown) || card.failed_order;
const opened = new Set(); // the lists that are shown whole
const RISKS = ["high", "normal", "low"];

/** The ids in the order in which a person should go through them. */
export const reviewOrder = (batch, cards) => [
  ...new Set([...cards.filter(needsYou), ...batch.untaken].map((each) => each.id)),
];

export function drawBanners(batch, cards) {
  const { id, cause, reason, resumes_at: resumes, budget, max_tokens: most } = batch;
  redraw(byId("pause"), [id, cause, reason, resumes, budget, most, batch.charged], () => stop(batch));

  const why = (card) => (WAITS[card.needs] ?? (card.waiting || card.failed_order ? "" : "is blocked: ")) + card.reason;
  const needs = cards.filter(needsYou).map((card) => [card.id, card.title, [why(card)]]);
  const titles = new Map(cards.map((card) => [card.id, (card.shown === "dropped" ? "Dropped: " : "") + card.title]));
  // While work goes on, landings of which there is nothing to say would only push the graph down.
  const hasStopped = batch.ended != null || cause != null;
  const untaken = batch.untaken.filter((each) => hasStopped || each.risk !== "low" || each.reasons.length);
  const lines = (each) => (each.order ? [`→ ${each.order}`, ...each.reasons] : each.reasons);
  const landed = RISKS.map((risk) =>
    untaken.filter((each) => each.risk === risk).map((each) => [each.id, titles.get(each.id), lines(each)]),
  );
  const takes = hasStopped && batch.has_result && !batch.successor;
  redraw(byId("banners"), [id, needs, landed, batch.common, takes, batch.take, batch.successor, batch.notices, link({})], () => [
    batch.successor && later(batch.successor),
    features("warn", "Needs you", needs),
    RISKS.map((risk, at) => features(`untaken ${risk}`, `Landed, ${risk} risk`, landed[at])),
    batch.common.length > 0 &&
      h("div", { class: "banner list" }, h("b", {}, "For the whole batch"), batch.common.map((line) => h("p", {}, prose(line)))),
    takes && result(batch),
    notes(batch.notices),
  ]);
}

function later(successor) {
  const onward = h("a", { href: link({ batch: successor }) }, "See the branch as it is now");
  return h("p", { class: "banner" }, h("b", {}, "An earlier batch"), "This is how it ended.", onward);
}

function stop({ id, cause, reason, resumes_at: resumes, budget, max_tokens: most, charged }) {
  if (!cause) return reason && h("p", { class: "banner bad" }, h("b", {}, "Stopped"), reason);
  if (cause === "approval") return null;
  const cap = (name, label, value, used, step) =>
    cause === "cap" &&
    value != null &&
    h("label", {}, `${label} `, h("input", { name, type: "number", min: value, step, value: Math.max(value, Math.ceil(used ?? 0)) * 2, required: true }));
  const onsubmit = (event) => {
    event.preventDefault();
    const caps = [...new FormData(event.target)].map(([name, value]) => [name, Number(value)]);
    order(id, { action: "continue", ...Object.fromEntries(caps) });
  };
  // The reason ends with what to do in a terminal, and here there is a button for that.
  const words = cause === "cap" ? reason.replace(/ Raise \S+ and run again; all/, " All") : reason;
  return h(
    "div",
    { class: "banner warn" },
    h("b", {}, "Paused"),
    h("p", {}, words, resumes && ` It tries again by itself at ${clock(resumes)}.`),
    h(
      "form",
      { class: "buttons", onsubmit },
      cap("budget", "New cap, in dollars", budget, charged.cost_usd, "any"),
      cap("max_tokens", "New cap, in tokens", most, tokens(charged), 1),
      h("button", { class: "primary" }, "Continue"),
    ),
  );
}

function features(tone, heading, rows) {
  const row = ([id, title, lines]) => [
    h("a", { href: link({ feature: id, tab: null }), "data-key": id }, id),
    h("div", {}, title, lines.map((line) => h("div", { class: "reason" }, prose(line)))),
  ];
  const onclick = (event) => {
    opened.add(heading);
    event.target.replaceWith(...rows.slice(NAMED).flatMap(row));
  };
  const shown = opened.has(heading) ? rows : rows.slice(0, NAMED);
  const more = shown.length < rows.length && h("button", { class: "all", onclick }, `Show ${rows.length - NAMED} more`);
  return rows.length > 0 && h("div", { class: `banner list ${tone}` }, h("b", {}, heading), shown.map(row), more);
}

function result({ id, branch, take }) {
  const name = /^[\w./-]+$/.test(branch) ? branch : `'${branch.replaceAll("'", "'\\''")}'`;
  const commands = take ?? [`greenline submit --server ${location.origin} --batch ${id}`, `git merge ${name}`];
  return h(
    "p",
    { class: "banner passing" },
    h("b", {}, "Take the result"),
    "In your repository:",
    commands.map((command) => h("code", {}, command)),
  );
}

function notes(notices) {
  const summary = h("summary", {}, `${notices.length} note${notices.length > 1 ? "s" : ""} on this batch`);
  const items = notices.map((text) => h("li", {}, text));
  return notices.length > 0 && h("details", { class: "notes" }, summary, h("ul", {}, items));
}
