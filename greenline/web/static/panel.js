// The open feature. Its parts are redrawn apart, so that news never disturbs what a person is typing or reading.

import { order } from "./actions.js";
import { get, getText, path } from "./api.js";
import { fill, h, nothing, redraw } from "./dom.js";
import { drawFlow } from "./flow.js";
import { count, dollars, pill, stateOf, tokens } from "./format.js";
import { link } from "./route.js";
import { drawDiff, drawEvidence, drawItem, isVerdict } from "./story.js";

const TABS = { conversation: "Conversation", verdicts: "Verdicts", diff: "Diff", evidence: "Evidence" };
const REST_MS = 400;

export class Panel {
  #parts = {
    head: h("div", { class: "heading" }),
    fault: h("div"),
    about: h("div"),
    flow: h("div"),
    approval: h("div"),
    tabs: h("nav", { class: "tabs", "aria-label": "Parts of the feature" }),
    body: h("div", { class: "body" }),
  };
  #items = new Map();
  #shown;
  #details;
  #diff;
  #loadedFor;
  #loading = false;

  constructor(element, batch, id) {
    Object.assign(this, { batch, id });
    fill(element, Object.values(this.#parts));
  }

  show(card, open, tab) {
    this.#shown = { card, open, tab: Object.hasOwn(TABS, tab) ? tab : "conversation" };
    this.#draw();
    this.#load();
  }

  async #load() {
    const { card, tab } = this.#shown;
    const wanted = `${card.seq} ${tab === "diff"}`;
    if (this.#loading || this.#loadedFor === wanted) return;
    [this.#loading, this.#loadedFor] = [true, wanted];
    try {
      this.#details = await get(path("batches", this.batch, "features", this.id));
      const of = `${this.#details.commit} ${this.#details.work}`;
      if (tab === "diff" && this.#diff?.of !== of) {
        this.#diff = { of, text: await getText(path("batches", this.batch, "diffs", this.id)) };
      }
      fill(this.#parts.fault);
    } catch (error) {
      const again = () => {
        this.#loadedFor = undefined;
        this.#load();
      };
      fill(
        this.#parts.fault,
        h("p", { class: "banner bad", role: "alert" }, error.message, h("button", { onclick: again }, "Try again")),
      );
    }
    this.#draw();
    setTimeout(() => {
      this.#loading = false;
      this.#load();
    }, REST_MS);
  }

  #draw() {
    const [{ card, open, tab }, details, parts] = [this.#shown, this.#details, this.#parts];
    redraw(parts.head, [card, open, link({})], () => this.#head(card, open));
    redraw(parts.tabs, link({}), () =>
      Object.entries(TABS).map(([name, text]) =>
        h("a", { href: link({ tab: name }), "data-key": name, "aria-current": name === tab && "true" }, text),
      ),
    );
    if (!details) return redraw(parts.body, null, () => nothing("Loading…"));
    const { feature, flow, edges_taken: taken, approval } = details;
    redraw(parts.about, [feature.behavior, feature.blocker], () => [
      h("p", { class: "behavior" }, feature.behavior),
      feature.blocker && h("p", { class: "banner bad" }, feature.blocker),
    ]);
    redraw(parts.flow, [flow, taken, card.nodes], () => flow && this.#flow(flow, taken, card.nodes));
    redraw(parts.approval, approval?.task ?? null, () => approval && this.#approval(approval));
    if (tab === "diff")
      redraw(parts.body, [tab, this.#diff?.of], () => (this.#diff ? drawDiff(this.#diff.text) : nothing("Loading…")));
    else if (tab === "evidence") redraw(parts.body, [tab, { ...details, history: null }], () => drawEvidence(details));
    else
      this.#history(
        details.history.filter((item) => tab === "conversation" || isVerdict(item)),
        tab,
      );
  }

  #head(card, open) {
    const act = (action, text) =>
      h("button", { "data-key": action, onclick: () => order(this.batch, { action, features: [this.id] }) }, text);
    const used = tokens(card.usage) > 0 && `${count(tokens(card.usage))} tokens`;
    const figures = [used, card.usage.cost_usd > 0 && dollars(card.usage.cost_usd)].filter(Boolean).join(" · ");
    const wasCancelled = card.state === "not_started" && card.ended != null;
    return [
      h("div", { class: "title" }, h("h2", {}, card.id), pill(stateOf(card)), h("span", { class: "muted" }, figures)),
      h(
        "div",
        { class: "controls" },
        (card.state === "blocked" || wasCancelled) && act("retry", "Retry"),
        open && !wasCancelled && ["active", "not_started"].includes(card.state) && act("cancel", "Cancel feature"),
        h(
          "a",
          { class: "button", href: link({ feature: null, tab: null }), "data-key": "close", "aria-label": "Close" },
          "✕",
        ),
      ),
    ];
  }

  /** A long flow is scrolled to where the work is. */
  #flow(flow, taken, running) {
    const frame = h("div", { class: "scrolls", tabindex: 0, "data-key": "flow" }, drawFlow(flow, taken, running));
    queueMicrotask(() => {
      const step = frame.querySelector(".running") ?? [...frame.querySelectorAll(".visited")].at(-1);
      if (step) frame.scrollLeft = step.getBoundingClientRect().right - frame.getBoundingClientRect().right + 90;
    });
    return [h("h3", {}, `Flow · ${flow.name}`), frame];
  }

  #history(items, tab) {
    const seen = new Map();
    const keys = items.map((item) => {
      const key = JSON.stringify(item);
      return `${seen.set(key, (seen.get(key) ?? 0) + 1).get(key)}${key}`;
    });
    redraw(this.#parts.body, [tab, keys], () => {
      if (!items.length) return nothing("No work has been done on it in this batch.");
      return keys.map((key, at) => this.#items.get(key) ?? this.#items.set(key, drawItem(items[at])).get(key));
    });
  }

  #approval({ task, step, text, editable }) {
    const editor =
      editable != null && h("textarea", { rows: 12, "aria-label": "Your version", hidden: true }, editable);
    const diffAt = text.search(/^diff --git /m);
    const words = (diffAt < 0 ? text : text.slice(0, diffAt)).trim();
    const shown = h(
      "div",
      { class: "subject", tabindex: 0 },
      words && h("pre", {}, words),
      diffAt >= 0 && drawDiff(text.slice(diffAt)),
    );
    const comment = h("input", {
      "aria-label": "Comment",
      placeholder: "What should change? Needed to reject.",
      required: true,
    });
    const answer = (fields) => order(this.batch, { features: [this.id], task, ...fields });
    const edit = (event) => {
      [shown.hidden, editor.hidden, event.target.hidden] = [true, false, true];
      editor.focus();
    };
    const approve = () =>
      answer({ action: "approve", edit: editor && editor.value !== editor.defaultValue ? editor.value : null });
    const reject = (event) => {
      event.preventDefault();
      answer({ action: "reject", comment: comment.value });
    };
    return h(
      "section",
      { class: "approval" },
      h("h3", {}, `Waits for your approval · ${step}`),
      shown,
      editor,
      h(
        "form",
        { class: "buttons", onsubmit: reject },
        h("button", { type: "button", class: "primary", onclick: approve }, "Approve"),
        editor && h("button", { type: "button", onclick: edit }, "Edit"),
        comment,
        h("button", { class: "danger" }, "Reject"),
      ),
    );
  }
}
