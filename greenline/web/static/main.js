// Keeps what the service has said, and draws the part of it that the address asks for.

import { connectControls } from "./actions.js";
import { follow } from "./api.js";
import { reviewOrder } from "./banners.js";
import { byId, h, redraw } from "./dom.js";
import { baseName } from "./format.js";
import { drawOverview } from "./overview.js";
import { Panel } from "./panel.js";
import { go, link, route } from "./route.js";
import { batchTable } from "./tables.js";

const CONNECTIONS = {
  connecting: ["Connecting…"],
  live: ["Live"],
  lost: [
    "Reconnecting…",
    "The connection is lost. This is the last known state, and the page catches up by itself.",
  ],
  closed: ["Stopped", "Greenline has stopped. This is how things stood then."],
  refused: ["Not connected"],
};

let [batches, batch, refusal, panel, followed, stop, restart, openedFrom] = [];
let [connection, clockSkew, lastHeard] = ["connecting", 0, 0];
const [cards, spans, kept] = [new Map(), new Map(), new Map()];

function onEvent(kind, data) {
  if (kind === "batches") batches = data;
  if (kind === "closed") restart = data.command;
  if (kind === "kept") kept.set(data.id, data);
  if (kind === "batch") {
    // Whoever was looking at a branch's latest batch goes on to the next, whichever tab or terminal started it.
    if (data.batch.successor && batch && !batch.successor) return go({ batch: data.batch.successor });
    if (data.whole) for (const known of [cards, spans]) known.clear();
    for (const card of data.features) cards.set(card.id, card);
    for (const span of data.spans) spans.set(span.task, span);
    [batch, clockSkew] = [data.batch, data.now - Date.now() / 1000];
  }
  connection = ["closed", "kept"].includes(kind) ? "closed" : "live";
  draw();
}

function onDrop() {
  if (connection !== "closed") connection = "lost";
  draw();
}

function onRefused(error) {
  [connection, refusal] = ["refused", error];
  draw();
}

function draw() {
  // The latest batch is pinned in the address, so that a submission for another branch does not take the page away.
  if (!route().batch && route().view !== "batches" && batches?.length)
    history.replaceState(null, "", link({ batch: batches[0].id }));
  const { batch: wanted, view, feature, tab } = route();
  if (!stop || wanted !== followed) {
    stop?.();
    [followed, batch, refusal] = [wanted, undefined, undefined];
    stop = follow(wanted, { onEvent, onDrop, onRefused });
  }
  const [word, outage] = CONNECTIONS[connection];
  redraw(byId("connection"), word, () => h("span", { class: connection }, word));
  const isClosed = connection === "closed";
  const advice = isClosed && ["See what to type with", h("code", {}, "greenline status"), "Go on with", h("code", {}, restart)];
  redraw(byId("outage"), [outage, isClosed], () => [h("span", {}, outage), advice]);
  document.body.classList.toggle("stopped", isClosed);
  document.body.classList.toggle("superseded", Boolean(batch?.successor));
  byId("outage").hidden = !outage;

  const listing = view === "batches" && batches?.length;
  const shown = refusal ? "message" : listing ? "batches" : batch ? "batch" : "message";
  for (const id of ["message", "batches", "batch"]) byId(id).hidden = id !== shown;
  drawPanel(shown === "batch" && batch.order.includes(feature) ? cards.get(feature) : undefined, tab);
  document.title =
    shown === "batch" ? `${batch.passing}/${batch.total} ${baseName(batch.repository)} · Greenline` : "Greenline";
  if (connection === "live") lastHeard = Date.now() / 1000 + clockSkew;
  if (shown === "batches") redraw(byId("batches"), batches, () => batchTable(batches));
  else if (shown === "message") redraw(byId("message"), [refusal?.message, batches?.length], message);
  else
    drawOverview(
      batch,
      batch.order.map((id) => cards.get(id)),
      [...spans.values()],
      batch.ended ?? lastHeard,
    );
}

function drawPanel(card, tab) {
  const element = byId("panel");
  if (!panel) openedFrom = document.activeElement?.closest("#banners") ? "banners" : "view";
  element.hidden = !card;
  if (card && (panel?.id !== card.id || panel.batch !== batch.id)) {
    panel = new Panel(element, batch.id, card.id);
    element.focus({ preventScroll: true });
  } else if (!card && panel) {
    const opener = `[data-key="${CSS.escape(panel.id)}"]`;
    queueMicrotask(() => byId(openedFrom).querySelector(opener)?.focus()); // once the view has been drawn again
    panel = undefined;
  }
  panel?.show(card, tab, connection === "closed" ? (kept.get(card.id) ?? null) : undefined, neighbour(1));
}

/** The feature that is reviewed after the open one, or before it. With none open, the first comes next. */
function neighbour(step) {
  const ids = batch ? reviewOrder(batch, batch.order.map((id) => cards.get(id))) : [];
  return ids[ids.indexOf(route().feature) + step];
}

function message() {
  if (refusal?.status === 401) {
    const token = h("input", { name: "token", type: "password", "aria-label": "Token", required: true });
    const form = h("form", { class: "buttons" }, token, h("button", { class: "primary" }, "Sign in"));
    return [h("h1", {}, "Sign in again"), h("p", {}, "The service has another token now."), form];
  }
  if (refusal)
    return [
      h("h1", {}, "This cannot be shown"),
      h("p", {}, refusal.message),
      h("a", { href: "#view=batches" }, "See all batches"),
    ];
  if (batches?.length !== 0) return h("p", {}, "Loading…");
  return [
    h("h1", {}, "No batch yet"),
    h("p", {}, "Choose New work, or send a list from any repository:"),
    h("pre", {}, `greenline submit --server ${location.origin}`),
  ];
}

function setTheme(chosen) {
  const dark = (chosen ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
  if (chosen) localStorage.setItem("theme", (document.documentElement.style.colorScheme = chosen));
  byId("theme").textContent = dark ? "Light" : "Dark";
  byId("theme").onclick = () => setTheme(dark ? "light" : "dark");
}

addEventListener("keydown", (event) => {
  if (event.target.closest("input, textarea, dialog") || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && panel) go({ feature: null, tab: null });
  const wanted = { j: 1, k: -1 }[event.key] && neighbour(event.key === "j" ? 1 : -1);
  if (wanted) go({ feature: wanted, tab: null });
  if (event.key === "/") {
    event.preventDefault();
    byId("find").focus();
  }
});
addEventListener("hashchange", draw);
addEventListener("resize", draw);
byId("find").oninput = draw;
setInterval(() => document.hidden || draw(), 1000);
setTheme(localStorage.getItem("theme"));
connectControls(() => batch.id);
draw();
