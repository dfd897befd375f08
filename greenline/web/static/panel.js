// The open feature. Its parts are redrawn apart, so that news never disturbs what a person is typing or reading.

import { confirmed, order } from "./actions.js";
import { approvalForm, commentForm } from "./answers.js";
import { get, path } from "./api.js";
import { drawReview, prose, riskPill } from "./change.js";
import { fill, h, nothing, redraw } from "./dom.js";
import { drawFlow } from "./flow.js";
import { count, dollars, pill, stateOf, tokens } from "./format.js";
import { link } from "./route.js";
import { drawEvidence, drawItem, isVerdict } from "./story.js";

const TABS = { review: "Review", conversation: "Conversation", verdicts: "Verdicts", evidence: "Evidence" };
const REST_MS = 400;

// The page is drawn every second, and a review with pictures is too large to turn into text that often.
const texts = new WeakMap();
const digest = (review) => texts.get(review) ?? texts.set(review, hashOf(JSON.stringify(review))).get(review);

function hashOf(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = (Math.imul(hash, 31) + text.charCodeAt(at)) | 0;
  return `${text.length} ${hash}`;
}

export class Panel {
  #parts = {
    head: h("div", { class: "heading" }),
    fault: h("div"),
    about: h("div"),
    approval: h("div"),
    tabs: h("nav", { class: "tabs", "aria-label": "Parts of the feature" }),
    flow: h("div"),
    body: h("div", { class: "body" }),
  };
  #items = new Map();
  #shown;
  #details;
  #review;
  #firstTab;
  #loadedFor;
  #loading = false;
  #revising = false;

  constructor(element, batch, id) {
    Object.assign(this, { batch, id });
    fill(element, Object.values(this.#parts)).scrollTop = 0;
  }

  /** Once Greenline has stopped, `kept` is the last that it said of the feature, or null. `next` is an id to review. */
  show(card, tab, kept, next) {
    this.#firstTab ??= (card.landed && card.state !== "active") || card.needs === "approval" ? "review" : "conversation";
    this.#shown = { card, kept, next, tab: Object.hasOwn(TABS, tab) ? tab : this.#firstTab };
    if (kept) [this.#details, this.#review] = [kept.details, kept.review];
    if (kept !== undefined) fill(this.#parts.fault);
    this.#draw();
    this.#load();
  }

  async #load() {
    const { card, tab, kept } = this.#shown;
    const wanted = `${card.seq} ${card.shown} ${tab === "review"}`;
    if (this.#loading || this.#loadedFor === wanted || kept !== undefined) return;
    [this.#loading, this.#loadedFor] = [true, wanted];
    try {
      const details = await get(path("batches", this.batch, "features", this.id));
      try {
        // An approval is drawn only once its screenshots are here, so nothing moves under the pointer.
        if (tab === "review" || details.approval) this.#review = await get(path("batches", this.batch, "reviews", this.id));
      } finally {
        this.#details = details;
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
    const [{ card, kept, next, tab }, details, parts] = [this.#shown, this.#details, this.#parts];
    redraw(parts.head, [card, next, link({})], () => this.#head(card, next));
    const pending = kept === undefined ? "Loading…" : `Read it with: greenline log ${this.id}`;
    redraw(parts.tabs, [tab, link({})], () =>
      Object.entries(TABS).map(([name, text]) =>
        h("a", { href: link({ tab: name }), "data-key": name, "aria-current": name === tab && "true" }, text),
      ),
    );
    if (!details) return redraw(parts.body, pending, () => nothing(pending));
    const { feature, flow, edges_taken: taken, approval } = details;
    const why = ["held", "queued", "passing", "dropped"].includes(card.shown) && !card.failed_order && card.reason !== card.shown && card.reason;
    const review = (feature.needs ? feature : (feature.follow_up ?? feature)).review.filter((line) => !details.reason.includes(line));
    redraw(parts.about, [feature.behavior, feature.follow_up?.comment, why, review], () => [
      h("p", { class: "behavior" }, feature.behavior),
      feature.follow_up?.comment && h("p", { class: "muted" }, `To ${feature.follow_up.action}: ${feature.follow_up.comment}`),
      why && h("p", { class: "muted" }, `${why[0].toUpperCase()}${why.slice(1)}.`),
      review.length > 0 &&
        h(
          "div",
          { class: `banner list ${card.risk ?? "normal"}` },
          h("b", {}, "To look at"),
          review.map((line) => h("p", {}, prose(line))),
        ),
    ]);
    const showsFlow = flow && tab !== "review";
    redraw(parts.flow, [flow, showsFlow, taken, card.nodes], () => showsFlow && this.#flow(flow, taken, card.nodes));
    const asked = this.#revising && card.landed ? "revise" : feature.blocker && (feature.needs ?? "hint");
    redraw(parts.approval, approval?.task ?? [asked, details.reason], () =>
      approval
        ? approvalForm(this.batch, this.id, approval, details.reason, this.#review?.pages ?? [])
        : asked && commentForm(this.batch, this.id, asked, details.reason, () => (this.#revising = false)),
    );
    if (tab === "review")
      redraw(parts.body, [tab, feature, this.#review ? digest(this.#review) : pending], () =>
        this.#review ? drawReview(details, this.#review) : nothing(pending),
      );
    else if (tab === "evidence") redraw(parts.body, [tab, { ...details, history: null }], () => drawEvidence(details));
    else
      this.#history(
        details.history.filter((item) => tab === "conversation" || isVerdict(item)),
        tab,
      );
  }

  #head(card, next) {
    const act = (action, text) =>
      h("button", { "data-key": action, onclick: () => order(this.batch, { action, features: [this.id] }) }, text);
    const { overall_usage: usage, shown } = card;
    const used = tokens(usage) > 0 && `${count(tokens(usage))} tokens`;
    const figures = [used, usage.cost_usd > 0 && dollars(usage.cost_usd)].filter(Boolean).join(" · ");
    const revise = () => {
      this.#revising = !this.#revising;
      this.#draw();
      this.#parts.approval.querySelector("textarea")?.focus();
    };
    const drop = async () => {
      const { dependents } = await get(path("batches", this.batch, "features", this.id));
      const fate = card.landed ? "A verified revert takes it off the branch." : "It is taken out of the batch.";
      const text = [`${fate} It stays out until you retry it.`, ...dependents].join("\n\n");
      const answer = await confirmed(`Drop ${this.id}?`, text, "Yes, drop it", "Why, if you like");
      if (answer) order(this.batch, { action: "drop", features: [this.id], comment: answer.words });
    };
    const startAgain = async () => {
      const text = "Its work so far is thrown away. To keep it, give a hint or an answer instead.";
      if (!card.has_work || (await confirmed(`Start ${this.id} again?`, text, "Yes, start again")))
        order(this.batch, { action: "retry", features: [this.id] });
    };
    const stoppable = ["active", "not_started"].includes(card.state) && !["cancelled", "dropped"].includes(shown);
    return [
      h("div", { class: "title" }, h("h2", {}, card.id), pill(stateOf(card)), card.risk && riskPill(card.risk), h("span", { class: "muted" }, figures)),
      h(
        "div",
        { class: "controls" },
        card.state === "blocked" && h("button", { "data-key": "retry", onclick: startAgain }, "Start again"),
        ["cancelled", "dropped"].includes(shown) && act("retry", "Retry"),
        shown === "passing" && h("button", { "data-key": "revise", onclick: revise }, "Revise"),
        card.follow_up ? act("cancel", `Cancel the ${card.follow_up === "revise" ? "revision" : "drop"}`) : stoppable && act("cancel", "Cancel feature"),
        shown !== "dropped" &&
          card.follow_up !== "drop" &&
          h("button", { class: "danger", "data-key": "drop", onclick: drop }, "Drop"),
        next && h("a", { class: "button", href: link({ feature: next, tab: null }), "data-key": "next", "aria-keyshortcuts": "j" }, "Next"),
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
      if (!items.length) return nothing("No work has been done on it.");
      return keys.map((key, at) => this.#items.get(key) ?? this.#items.set(key, drawItem(items[at])).get(key));
    });
  }
}
