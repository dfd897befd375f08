// The review of a feature's work: its risk and requirements, the check, pictures, and each commit with its files.

import { h, nothing } from "./dom.js";

const LINE_KINDS = { "+": "added", "-": "removed", "@": "hunk" };
const FOLDED_FROM = 400; // changed lines of a file that is no test
// These would reorder or hide the text around them.
const UNSEEN = /[\x00-\x08\x0b\x0c\x0e-\x1f\u202a-\u202e\u2066-\u2069]/g;

const visible = (text) => text.replace(UNSEEN, (mark) => `<U+${mark.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`);
const plural = (number, word) => `${number.toLocaleString("en")} ${word}${number === 1 ? "" : "s"}`;
const section = (heading, ...children) => h("section", { class: "part" }, h("h3", {}, heading), children);

/** What its author put in backticks is shown as code. */
export const prose = (text) => text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

export const riskPill = (risk) => h("span", { class: `pill ${risk}` }, `${risk} risk`);

export function drawReview({ feature, proof }, { changes, check, pages }) {
  const { criteria } = feature.needs ? feature : (feature.follow_up ?? feature);
  if (!changes.length) return nothing("There is no change yet.");
  return [
    criteria.length > 0 && section("Requirements", h("ul", { class: "criteria" }, criteria.map(drawCriterion))),
    drawPages(pages),
    section("Checks", proof && h("p", { class: "passing" }, h("b", {}, "✓ Its proof"), ` holds: ${proof}`), drawCheck(check)),
    changes.map(drawChange),
  ];
}

function drawCriterion({ text, tests, proved }) {
  const names = tests.map((name) => h("code", {}, name));
  const proof = proved ? names : ["Not proved", tests.length ? [" by ", names] : ": it has no test"];
  const words = h("div", {}, prose(text), h("div", { class: "muted" }, proof));
  return h("li", { class: proved ? "passing" : "bad" }, h("b", {}, proved ? "✓" : "✕"), words);
}

function drawCheck(check) {
  if (!check) return h("p", { class: "muted" }, "No run of a check on this work is on record.");
  const { command, passed, result, output } = check;
  const words = [h("b", {}, passed ? "✓ The check" : "✕ The check"), " ", h("code", {}, command), `: ${result}`];
  if (!output.trim()) return h("p", { class: `check ${passed ? "passing" : "bad"}` }, words);
  const printed = h("pre", { tabindex: 0 }, output.replace(/\x1b\[[0-9;]*m/g, ""));
  return h("details", { class: `check ${passed ? "passing" : "bad"}` }, h("summary", {}, words), printed);
}

export function drawPages(pages) {
  const page = ({ name, before, after }) => [h("p", {}, h("code", {}, name)), drawPictures(name, before, after)];
  return pages.length > 0 && section("The running app, as the verifier saw it", pages.map(page));
}

/** A click gives a picture the whole width. */
function drawPictures(name, before, after) {
  const onclick = (event) => event.currentTarget.closest(".pictures").classList.toggle("large");
  const side = (when, src) =>
    src && h("figure", {}, h("figcaption", {}, when), h("button", { type: "button", onclick }, h("img", { src, alt: `${when}: ${name}` })));
  return h("div", { class: "pictures" }, side("Before", before), side("After", after));
}

function drawChange({ commit, message, files }) {
  const [subject, ...body] = message.split("\n");
  const total = (side) => files.reduce((sum, file) => sum + (file[side] ?? 0), 0);
  const drawn = files.map(drawFile);
  const jump = (at) => () => Object.assign(drawn[at], { open: true }).scrollIntoView({ block: "start" });
  const row = (file, at) => h("li", {}, h("button", { type: "button", onclick: jump(at) }, fileLine(file)));
  return section(
    [commit ? `Commit ${commit.slice(0, 7)}` : "Work that has not landed", ` · ${plural(files.length, "file")} `, counts(total("added"), total("removed"))],
    message && h("div", { class: "message" }, h("b", {}, subject), h("p", {}, body.join("\n").trim())),
    files.length > 1 && h("ul", { class: "files" }, files.map(row)),
    drawn,
  );
}

const counts = (added, removed) => h("span", { class: "counts" }, h("ins", {}, `+${added}`), " ", h("del", {}, `−${removed}`));

function fileLine({ path, old_path: old, status, added, removed, is_test: isTest, mode }) {
  const isOldTest = isTest && status !== "added";
  const tag = isOldTest ? `${status} test` : status !== "changed" && status;
  return [
    h("span", { class: "name" }, old && [h("bdi", {}, visible(old)), " → "], h("bdi", {}, visible(path))),
    tag && h("span", { class: `pill ${isOldTest ? "warn" : "queued"}` }, tag),
    mode && h("span", { class: "pill warn" }, `now ${mode}`),
    added == null ? h("span", { class: "counts muted" }, "binary") : counts(added, removed),
  ];
}

export function drawFile(file) {
  const { path, patch, before, after, lines_left_out: leftOut } = file;
  return h(
    "details",
    { class: "diff", open: file.is_test || file.added + file.removed < FOLDED_FROM },
    h("summary", {}, fileLine(file)),
    (before || after) && drawPictures(path, before, after),
    patch && drawPatch(patch),
    leftOut > 0 && h("p", { class: "muted" }, `${plural(leftOut, "more line")} of this patch can be read with git.`),
  );
}

/** Each line gets its number in the new file, or in the old one if it was removed. */
export function drawPatch(patch) {
  let [old, now] = [0, 0];
  const line = (text) => {
    const hunk = text.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (hunk) [old, now] = [Number(hunk[1]), Number(hunk[2])];
    if (text[0] === " ") old += 1;
    const number = text[0] === "-" ? old++ : "+ ".includes(text[0]) ? now++ : null;
    return h("span", { class: LINE_KINDS[text[0]], "data-line": number }, `${visible(text)}\n`);
  };
  return h("pre", {}, h("code", {}, patch.replace(/\n$/, "").split("\n").map(line)));
}

/** One thing that a person must judge. The gate writes a test's two forms under "Before:" and "After:". */
export function drawMatter({ heading, text, files }) {
  const [words, ...forms] = text.split(/^(Before|After):\n/m);
  const form = (when, at) =>
    at % 2 === 0 && h("div", { class: `form ${when.toLowerCase()}` }, h("b", {}, when), h("pre", {}, visible(forms[at + 1].replace(/^ {4}/gm, "").trimEnd())));
  const shown = words.startsWith("@@ ") ? h("div", { class: "diff" }, drawPatch(words)) : words.trim() && h("pre", {}, visible(words.trim()));
  return h("section", { class: "matter" }, heading && h("h4", {}, prose(heading)), shown, forms.map(form), files.map(drawFile));
}
