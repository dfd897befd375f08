// One batch: its heading, banners, gauges, and the chosen view of its features.

import { drawBanners } from "./banners.js";
import { byId, h, nothing, redraw } from "./dom.js";
import { STATES, baseName, date, duration, stateOf, stateWord } from "./format.js";
import { drawGauges } from "./gauges.js";
import { Graph } from "./graph.js";
import { go, link, route } from "./route.js";
import { featureTable, phasePill } from "./tables.js";
import { drawTimeline } from "./timeline.js";

const VIEWS = { graph: "Graph", table: "Table", timeline: "Timeline" };
const graph = new Graph();

export function drawOverview(batch, cards, spans, now) {
  drawHeading(batch, cards, now);
  drawBanners(batch, cards);
  redraw(byId("gauges"), batch, () => drawGauges(batch));

  const { feature: selected, state, view: asked } = route();
  const view = Object.hasOwn(VIEWS, asked) ? asked : "graph";
  redraw(byId("views"), link({}), () =>
    Object.entries(VIEWS).map(([name, text]) =>
      h("a", { href: link({ view: name }), "data-key": name, "aria-current": name === view && "true" }, text),
    ),
  );
  const counts = STATES.map((name) => [name, cards.filter((card) => stateOf(card) === name).length]);
  redraw(byId("legend"), [counts, state], () =>
    counts.map(([name, number]) => (number > 0 || name === state) && chip(name, number, state)),
  );

  const words = byId("find").value.trim().toLowerCase();
  const matches = (card) =>
    (!state || stateOf(card) === state) && `${card.id} ${card.title}`.toLowerCase().includes(words);
  const [element, found] = [byId("view"), cards.filter(matches)];
  const width = Math.max(200, element.clientWidth - 2 * parseFloat(getComputedStyle(element).paddingLeft));
  if (!cards.length) redraw(element, null, () => nothing("This batch has no features."));
  else if (view === "table") redraw(element, [link({}), found, Math.round(now)], () => featureTable(found, now));
  else if (view === "timeline") {
    const ids = new Set(found.map((card) => card.id));
    const data = { batch, spans, now, width, matches: (id) => !id || ids.has(id) };
    redraw(element, [link({}), [...ids], spans, Math.round(now), width], () => drawTimeline(data));
  } else if (!found.length) redraw(element, "none", () => nothing("No feature matches."));
  else {
    redraw(element, view, () => graph.element);
    graph.show({ cards: found, selected, width });
  }
}

function drawHeading(batch, cards, now) {
  const earlier = cards.length > batch.total ? `, and ${cards.length - batch.total} from earlier lists` : "";
  const counts = `${batch.passing} of ${batch.total} passing${earlier}`;
  const facts = [counts, date(batch.started), duration(now - batch.started)];
  if (batch.busy && batch.phase === "running") facts.push(`running ${batch.busy}`);
  redraw(byId("summary"), [batch.id, batch.phase, batch.head, facts], () => [
    h("div", { class: "title" }, h("h1", { title: batch.repository }, baseName(batch.repository)), phasePill(batch)),
    h(
      "p",
      { class: "muted" },
      h("code", {}, batch.branch, batch.head && ` @ ${batch.head.slice(0, 7)}`),
      ` · ${facts.join(" · ")}`,
    ),
  ]);
  const workers = byId("workers");
  if (workers.dataset.of !== `${batch.id} ${batch.workers}`) workers.value = batch.workers;
  workers.dataset.of = `${batch.id} ${batch.workers}`;
  byId("scale").hidden = byId("cancel-all").hidden = batch.ended != null;
  byId("retry-all").hidden = !cards.some((card) => card.shown === "blocked");
}

function chip(state, number, chosen) {
  const onclick = () => go({ state: state === chosen ? null : state });
  return h(
    "button",
    { class: `pill ${state}`, "data-key": state, "aria-pressed": String(state === chosen), onclick },
    `${number} ${stateWord(state)}`,
  );
}
