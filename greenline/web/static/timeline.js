// Who did what when: a lane for each worker, then the merge train, then the waits for a person.

import { h, nothing, s } from "./dom.js";
import { duration, shorten } from "./format.js";
import { link } from "./route.js";

const [LABELS, AXIS, LANE, BAR, LETTER] = [84, 26, 26, 20, 6.6];
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const SETBACKS = ["fail", "conflict", "gave_up", "stopped", "crashed"];
const KEY = {
  agent: "agent",
  verifier: "verifier",
  train: "merge train",
  person: "waits for you",
  setback: "sent back",
};

function kindOf(span) {
  if (span.role === "person") return "person";
  if (span.job === "land" || !span.feature) return "train";
  return span.role === "verifier" ? "verifier" : "agent";
}

/** Spans that never overlap within a lane. A feature keeps to its lane while that is free. */
function lanesOf(spans) {
  const lanes = [];
  for (const span of spans) {
    const free = lanes.filter((lane) => (lane.at(-1).end ?? Infinity) <= span.start);
    const lane =
      free.find((each) => each.at(-1).feature === span.feature) ?? free.sort((a, b) => a.at(-1).end - b.at(-1).end)[0];
    if (lane) lane.push(span);
    else lanes.push([span]);
  }
  return lanes;
}

export function drawTimeline({ batch, spans, now, width, matches }) {
  if (!spans.length) return nothing("Nothing has run yet.");
  const sorted = spans.toSorted((one, other) => one.start - other.start);
  const group = (name, ...kinds) =>
    lanesOf(sorted.filter((span) => kinds.includes(kindOf(span)))).map((lane, at) => [name(at), lane]);
  const lanes = [
    ...group((at) => `worker ${at + 1}`, "agent", "verifier"),
    ...group((at) => (at ? "" : "train"), "train"),
    ...group((at) => (at ? "" : "approval"), "person"),
  ];
  const length = Math.max(1, now - batch.started);
  const x = (time) => LABELS + ((time - batch.started) / length) * (width - LABELS - 14);
  const height = AXIS + lanes.length * LANE;
  const step = TICKS.find((tick) => length / tick <= width / 110) ?? length / 4;
  const ticks = Array.from({ length: Math.floor(length / step) + 1 }, (_, at) => [
    s("path", { class: "tick", d: `M${x(batch.started + at * step)} ${AXIS - 6}V${height}` }),
    s("text", { class: "time", x: x(batch.started + at * step), y: 12 }, duration(at * step)),
  ]);

  function bar(span, y) {
    const [left, end] = [x(span.start), span.end ?? now];
    const size = Math.max(2, x(end) - left - 1);
    const name = `${span.feature ?? "batch"} ${span.node}`;
    const kind = SETBACKS.includes(span.outcome) ? "setback" : kindOf(span);
    const letters = Math.floor((size - 8) / LETTER);
    return s(
      "a",
      {
        class: `span ${kind}${matches(span.feature) ? "" : " faded"}`,
        "data-key": span.task,
        href: span.feature && link({ feature: span.feature }),
      },
      s("title", {}, `${name}: ${span.outcome ?? "running"}, ${duration(end - span.start)}`),
      s("rect", { x: left, y, width: size, height: BAR, rx: 3 }),
      letters >= 3 &&
        s(
          "text",
          { x: left + 5, y: y + 14 },
          name.length <= letters ? name : shorten(span.feature ?? span.node, letters),
        ),
    );
  }

  const rows = lanes.map(([name, lane], at) => {
    const y = AXIS + at * LANE;
    return [s("text", { class: "lane", x: 0, y: y + 14 }, name), lane.map((span) => bar(span, y))];
  });
  return [
    s("svg", { class: "timeline", width, height, role: "group", "aria-label": "Timeline" }, ticks, rows),
    h(
      "p",
      { class: "key" },
      Object.entries(KEY).map(([kind, words]) => h("span", { class: `span ${kind}` }, words)),
    ),
  ];
}
