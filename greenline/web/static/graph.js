// The feature graph. Nodes are laid out once and then changed in place, so the focus stays where it is.

import { fill, redraw, s } from "./dom.js";
import { shorten, stateLabel, stateOf, stateWord } from "./format.js";
import { arrange } from "./layout.js";
import { link } from "./route.js";

const ROOMY = { least: 146, most: 250, height: 62, gap: 14, layerGap: 0.36 };
const COMPACT = { least: 112, most: 150, height: 40, gap: 8, layerGap: 0.55 };
const COMPACT_ABOVE = 48;
const LETTER = 7.1;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Graph {
  element = s("svg", { class: "graph", role: "group", "aria-label": "Features. Arrow keys move, and Enter opens." });
  #traced = s("g", { class: "traced" });
  #nodes = new Map();
  #edges = [];
  #size = ROOMY;
  #width = 0;
  #selected;

  show({ cards, selected, width }) {
    const ids = new Set(cards.map((card) => card.id));
    const needs = new Map(cards.map((card) => [card.id, card.depends_on.filter((need) => ids.has(need))]));
    redraw(this.element, [[...needs], width], () => this.#layOut(needs, width));
    const moved = selected !== this.#selected;
    this.#selected = selected;
    for (const card of cards) this.#update(card);
    for (const { from, path } of this.#edges) path.classList.toggle("met", this.#nodes.get(from).state === "passing");
    if (moved) {
      this.#trace(selected);
      // Whoever reads the lists above the graph keeps their place.
      const isInUse = this.element.getBoundingClientRect().top < innerHeight / 2;
      if (isInUse) this.#nodes.get(selected)?.element.scrollIntoView({ block: "nearest" });
    }
  }

  #layOut(needs, room) {
    const { least, most, height, gap, layerGap } = (this.#size = needs.size > COMPACT_ABOVE ? COMPACT : ROOMY);
    const columns = Math.max(1, Math.floor((room + gap) / (least + gap)));
    const { cells, rows } = arrange(needs, columns, layerGap);
    const used = [...cells.values()].reduce((widest, cell) => Math.max(widest, cell.column + 1), 1);
    const width = (this.#width = Math.min(most, Math.floor((room + gap) / used) - gap));
    this.element.setAttribute("width", used * (width + gap) - gap);
    this.element.setAttribute("height", rows * (height + gap) - gap);
    this.element.classList.toggle("compact", this.#size === COMPACT);
    this.#nodes = new Map();
    for (const [id, { column, row }] of [...cells].sort(([, a], [, b]) => a.row - b.row || a.column - b.column)) {
      this.#nodes.set(id, this.#node(id, column * (width + gap), row * (height + gap)));
    }
    this.#edges = [...needs].flatMap(([to, before]) =>
      before.map((from) => ({ from, to, path: this.#edge(from, to) })),
    );
    this.#selected = undefined;
    const nodes = [...this.#nodes.values()].map((node) => node.element);
    return [this.#edges.map((edge) => edge.path), nodes, fill(this.#traced)];
  }

  #node(id, x, y) {
    const element = s("a", {
      "data-key": id,
      transform: `translate(${x} ${y})`,
      tabindex: this.#nodes.size ? -1 : 0,
      onpointerenter: () => this.#trace(id),
      onpointerleave: () => this.#trace(this.#selected),
      onblur: () => this.#trace(this.#selected),
      onfocus: () => {
        for (const node of this.#nodes.values()) node.element.tabIndex = node.element === element ? 0 : -1;
        this.#trace(id);
      },
      onkeydown: (event) => event.key in ARROWS && this.#step(event, x, y),
    });
    return { element, x, y };
  }

  #edge(from, to) {
    const [start, end] = [this.#nodes.get(from), this.#nodes.get(to)];
    const [x1, y1, x2] = [start.x + this.#width / 2, start.y + this.#size.height, end.x + this.#width / 2];
    const bend = Math.min(40, (end.y - y1) * 0.6);
    return s("path", { class: "edge", d: `M${x1} ${y1}C${x1} ${y1 + bend} ${x2} ${end.y - bend} ${x2} ${end.y}` });
  }

  #update(card) {
    const node = this.#nodes.get(card.id);
    const { element } = node;
    const [state, letters, roomy] = [stateOf(card), Math.floor((this.#width - 18) / LETTER), this.#size === ROOMY];
    node.state = state;
    element.setAttribute("class", `node ${state}${card.id === this.#selected ? " selected" : ""}`);
    element.setAttribute("href", link({ feature: card.id }));
    element.setAttribute("aria-label", `${card.id}, ${stateWord(state)}: ${card.title}`);
    redraw(element, [card.title, stateLabel(card)], () => [
      s("title", {}, `${card.id}: ${card.title}`),
      s("rect", { width: this.#width, height: this.#size.height, rx: 7 }),
      s("text", { class: "id", x: 10, y: roomy ? 19 : 17 }, shorten(card.id, Math.floor(letters * 0.88))),
      roomy && s("text", { class: "title", x: 10, y: 36 }, shorten(card.title, letters)),
      s("text", { class: "state", x: 10, y: roomy ? 53 : 32 }, shorten(stateLabel(card), letters)),
    ]);
  }

  /** Brings out one feature's own edges, which is what keeps a large graph readable. */
  #trace(id) {
    const own = this.#edges.filter(({ from, to }) => from === id || to === id);
    const near = new Set(own.flatMap(({ from, to }) => [from, to]));
    fill(
      this.#traced,
      own.map(({ path }) => s("path", { d: path.getAttribute("d") })),
    );
    for (const [name, { element }] of this.#nodes) element.toggleAttribute("data-near", near.has(name) && name !== id);
  }

  #step(event, x, y) {
    event.preventDefault();
    const [dx, dy] = ARROWS[event.key];
    const ahead = (node) => (node.x - x) * dx + (node.y - y) * dy;
    const aside = (node) => Math.abs((node.x - x) * dy + (node.y - y) * dx);
    const cost = (node) => (dx ? ahead(node) + aside(node) * 50 : ahead(node) * 8 + aside(node));
    const [nearest] = [...this.#nodes.values()].filter((node) => ahead(node) > 1).sort((a, b) => cost(a) - cost(b));
    nearest?.element.focus();
  }
}
