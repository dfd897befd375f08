// What stands above a batch, in the order of the morning's questions: a pause, who needs you, what to read, the result.

import { order } from "./actions.js";
import { get } from "./api.js";
import { byId, h, redraw } from "./dom.js";
import { clock } from "./format.js";
import { link } from "./route.js";

const NAMED = 8;
const WAITS = { answer: "asks: ", approval: "waits for your approval: " };
let service; // asked for when a result is first shown

export function drawBanners(batch, cards) {
  const { id, cause, reason, resumes_at: resumes, budget, max_tokens: most } = batch;
  redraw(byId("pause"), [id, cause, reason, resumes, budget, most], () => stop(batch));

  const asking = cards.filter((card) => ["waiting", "blocked"].includes(card.shown));
  const why = (card) => (WAITS[card.needs] ?? (card.waiting ? "" : "is blocked: ")) + card.reason;
  const needs = asking.map((card) => [card.id, why(card)]);
  const read = cards.filter((card) => batch.to_review.includes(card.id)).map((card) => [card.id, card.review.join("; ")]);
  const takes = batch.ended != null && batch.has_result;
  if (takes) service ??= get("/service").then((about) => (service = about), () => (service = undefined));
  const here = service?.repository === batch.repository && service.branch === batch.branch;
  redraw(byId("banners"), [id, needs, read, takes, here, batch.notices, link({})], () => [
    features("warn", "Needs you", needs),
    features("review", "To look at", read),
    takes && result(batch, here),
    notes(batch.notices),
  ]);
}

function stop({ id, cause, reason, resumes_at: resumes, budget, max_tokens: most }) {
  if (!cause) return reason && h("p", { class: "banner bad" }, h("b", {}, "Stopped"), reason);
  if (cause === "approval") return null;
  const cap = (name, label, value, step) =>
    cause === "cap" &&
    value != null &&
    h("label", {}, `${label} `, h("input", { name, type: "number", min: value, step, value: value * 2, required: true }));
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
      cap("budget", "New cap, in dollars", budget, "any"),
      cap("max_tokens", "New cap, in tokens", most, 1),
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

function result({ id, branch }, here) {
  const name = /^[\w./-]+$/.test(branch) ? branch : `'${branch.replaceAll("'", "'\\''")}'`;
  const commands = [!here && `greenline submit --server ${location.origin} --batch ${id}`, `git merge ${name}`];
  return h(
    "p",
    { class: "banner passing" },
    h("b", {}, "Take the result"),
    "In your repository:",
    commands.map((command) => command && h("code", {}, command)),
  );
}

function notes(notices) {
  const summary = h("summary", {}, `${notices.length} note${notices.length > 1 ? "s" : ""} on this batch`);
  const items = notices.map((text) => h("li", {}, text));
  return notices.length > 0 && h("details", { class: "notes" }, summary, h("ul", {}, items));
}
