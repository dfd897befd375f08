// The features of a batch, and the batches of the service, as tables.

import { h, nothing, table } from "./dom.js";
import {
  baseName,
  cacheShare,
  count,
  date,
  dollars,
  duration,
  percent,
  pill,
  stateLabel,
  stateOf,
  tokens,
} from "./format.js";
import { link, linkToBatch } from "./route.js";

export function featureTable(cards, now) {
  if (!cards.length) return nothing("No feature matches.");
  const figures = ({ attempt, started, ended, seconds, overall_usage: usage }) =>
    seconds == null
      ? Array(5).fill("")
      : [
          attempt || "",
          duration(seconds + (started != null && ended == null ? now - started : 0)),
          count(tokens(usage)),
          percent(cacheShare(usage)),
          dollars(usage.cost_usd),
        ];
  const why = (card) => (card.reason === card.shown ? "" : card.reason) || card.review[0] || "";
  return table(
    ["Feature", "Behaviour", "State", "Why", "#Attempts", "#Time", "#Tokens", "#Cache", "#Cost"],
    cards.map((card) => [
      h("a", { href: link({ feature: card.id }), "data-key": card.id }, card.id),
      h("span", { class: "clipped" }, card.title),
      pill(stateOf(card), stateLabel(card)),
      h("span", { class: "clipped muted", title: why(card) }, why(card)),
      ...figures(card),
    ]),
  );
}

/** A finished batch is green only if all of it passes. */
export function phasePill({ phase, passing, total }) {
  const colours = {
    running: "active",
    paused: "waiting",
    refused: "blocked",
    finished: passing === total && "passing",
  };
  return pill(colours[phase] || "queued", phase);
}

export function batchTable(batches) {
  const rows = batches.map((batch) => [
    h("a", { href: linkToBatch(batch.id), "data-key": batch.id }, batch.id),
    h("span", { title: batch.repository }, baseName(batch.repository)),
    h("code", {}, batch.branch),
    phasePill(batch),
    `${batch.passing} of ${batch.total}`,
    date(batch.started),
  ]);
  const headings = ["Batch", "Repository", "Branch", "State", "#Passing", "#Started"];
  return [h("h1", {}, "Batches"), h("div", { class: "card" }, table(headings, rows))];
}
