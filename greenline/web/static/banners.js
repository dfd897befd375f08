// What stands above a batch, in the order of the morning's questions: a pause, who needs you, what to read, the result.

import { order } from "./actions.js";
import { byId, h, redraw } from "./dom.js";
import { clock, tokens } from "./format.js";
import { link } from "./route.js";

const NAMED = 8;
const WAITS = { answer: "asks: ", approval: "waits for your approval: " };

export function drawBanners(batch, cards) {
  const { id, cause, reason, resumes_at: resumes, budget, max_tokens: most } = batch;
  redraw(byId("pause"), [id, cause, reason, resumes, budget, most, batch.charged], () => stop(batch));

  const asking = cards.filter((card) => ["waiting", "blocked"].includes(card.shown) || card.failed_order);
  const why = (card) => (WAITS[card.needs] ?? (card.waiting || card.failed_order ? "" : "is blocked: ")) + card.reason;
  const needs = asking.map((card) => [card.id, why(card)]);
  const read = cards.filter((card) => batch.to_review.includes(card.id)).map((card) => [card.id, card.review.join("; ")]);
  const takes = (batch.ended != null || cause != null) && batch.has_result && !batch.successor;
  redraw(byId("banners"), [id, needs, read, takes, batch.take, batch.successor, batch.notices, link({})], () => [
    batch.successor && later(batch.successor),
    features("warn", "Needs you", needs),
    features("review", "To look at", read),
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
  const row = ([id, text]) => [
    h("a", { href: link({ feature: id }), "data-key": `${tone} ${id}` }, id),
    h("span", { title: text }, text),
  ];
  const more = rows.length > NAMED && [h("span"), h("span", {}, `and ${rows.length - NAMED} more, which the table lists`)];
  return rows.length > 0 && h("div", { class: `banner list ${tone}` }, h("b", {}, heading), rows.slice(0, NAMED).map(row), more);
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
