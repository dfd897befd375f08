// Builds elements. Strings only ever become text nodes, so nothing that a model or a user wrote can be markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const s = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

/** Replaces the children. If one with a `data-key` had the focus, its successor gets it. */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
  return element;
}

const drawnFrom = new WeakMap();

/** Redraws only if `data` has changed, which spares selections, open sections and clicks in progress. */
export function redraw(element, data, draw) {
  const signature = JSON.stringify(data);
  if (drawnFrom.get(element) !== signature) fill(element, draw());
  drawnFrom.set(element, signature);
}

export function table(headings, rows) {
  const cell = (tag, at, content) => h(tag, { class: headings[at].startsWith("#") && "number" }, content);
  const head = h(
    "tr",
    {},
    headings.map((text, at) => cell("th", at, text.replace("#", ""))),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((content, at) => cell("td", at, content)),
    ),
  );
  return h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export const nothing = (text) => h("p", { class: "empty" }, text);
