// A feature's flow in one row: edges that skip ahead arch over it, and those that go back hang under it.

import { s } from "./dom.js";
import { shorten } from "./format.js";
import { depths } from "./layout.js";

const [HEIGHT, GAP, LETTER, SMALLEST_SCALE] = [28, 16, 6.8, 0.85];

export function drawFlow(flow, edgesTaken, running) {
  const edges = Object.entries(flow.nodes).flatMap(([from, node]) => node.edges.map((edge) => ({ from, ...edge })));
  const names = Object.keys(flow.nodes);
  const before = (name) => edges.filter((edge) => edge.to === name && edge.limit == null).map((edge) => edge.from);
  const depth = depths(new Map(names.map((name) => [name, before(name)])));
  const late = (name) =>
    name !== flow.start && !before(name).length ? names.length : (depth.get(name) ?? names.length);

  const boxes = new Map();
  let right = 2;
  for (const name of names.toSorted((one, other) => late(one) - late(other))) {
    const width = shorten(name, 18).length * LETTER + 16;
    boxes.set(name, { at: boxes.size, x: right, width, middle: right + width / 2 });
    right += width + GAP;
  }

  const arrows = [...Map.groupBy(edges, (edge) => JSON.stringify([edge.from, edge.to])).values()].map((same) => {
    const { from, to } = same[0];
    const taken = edgesTaken.filter(([source, , target]) => source === from && target === to);
    return arrow(boxes.get(from), boxes.get(to), same, taken);
  });
  const visited = new Set(edgesTaken.flatMap(([source, , target]) => [source, target]));
  const nodes = [...boxes].map(([name, { x, width, middle }]) =>
    s(
      "g",
      { class: `step ${running.includes(name) ? "running" : visited.has(name) ? "visited" : ""}` },
      s("rect", { x, y: 0, width, height: HEIGHT, rx: HEIGHT / 2 }),
      s("text", { x: middle, y: 18 }, shorten(name, 18)),
    ),
  );
  const top = Math.min(-4, ...arrows.map((each) => each.reach - 14));
  const [width, height] = [right - GAP + 2, Math.max(HEIGHT + 4, ...arrows.map((each) => each.reach + 16)) - top];
  const label = `The flow ${flow.name}. ${running.length ? `Running: ${running.join(", ")}.` : ""}`;
  const drawing = s(
    "svg",
    { class: "flow", viewBox: `0 ${top} ${width} ${height}`, role: "img", "aria-label": label },
    arrows.toSorted((one, other) => one.taken - other.taken).map((each) => each.element),
    nodes,
  );
  Object.assign(drawing.style, { maxWidth: `${width}px`, minWidth: `${width * SMALLEST_SCALE}px` });
  return drawing;
}

function arrow(from, to, edges, taken) {
  const words = taken.map(([, outcome, , times]) => (times > 1 ? `${outcome} ×${times}` : outcome)).join(", ");
  const span = to.at - from.at;
  let [reach, parts] = [HEIGHT / 2, []];
  if (span === 1) {
    const head = `M${to.x} ${reach}l-6 -4v8z`;
    parts = [s("path", { d: `M${from.x + from.width} ${reach}H${to.x - 5}` }), s("path", { class: "head", d: head })];
  } else {
    const [side, y] = span > 0 ? [-1, 0] : [1, HEIGHT];
    const [x1, x2] = [from.middle - side * (span ? 6 : -12), to.middle + side * (span ? 6 : -12)];
    reach = y + side * (10 + Math.min(Math.abs(span), 5) * 9);
    const pull = y + (reach - y) * 1.33;
    parts = [
      s("path", { d: `M${x1} ${y}C${x1} ${pull} ${x2} ${pull} ${x2} ${y + side * 5}` }),
      s("path", { class: "head", d: `M${x2} ${y}l-4 ${side * 7}h8z` }),
      words && s("text", { x: (x1 + x2) / 2, y: reach + (side > 0 ? 13 : -5) }, words),
    ];
  }
  const kind = taken.length ? (span > 0 ? "taken" : "taken back") : "";
  const title = s("title", {}, edges.map((edge) => edge.outcome).join(", "));
  return { reach, taken: taken.length, element: s("g", { class: `arrow ${kind}` }, title, parts) };
}
