// The forms in which a person answers for one feature. What they type outlives a refusal and a reload.

import { order } from "./actions.js";
import { drawMatter, drawPages, prose } from "./change.js";
import { h } from "./dom.js";

const COMMENTS = {
  answer: { heading: "Asks you", label: "Your answer", action: "retry", button: "Answer" },
  hint: { heading: "Blocked", label: "A hint. Its work so far is kept.", action: "retry", button: "Go on" },
  approval: { heading: "Waits for you", label: "What should change?", action: "retry", button: "Go on" },
  revise: { heading: "Revise", label: "What should change?", action: "revise", button: "Send" },
};

function remembered(field, key) {
  field.value = sessionStorage.getItem(key) ?? field.value;
  field.addEventListener("input", () => sessionStorage.setItem(key, field.value));
  return field;
}

export function commentForm(batch, feature, kind, reason, onTaken) {
  const { heading, label, action, button } = COMMENTS[kind];
  const key = JSON.stringify([feature, kind, reason]);
  const attributes = { class: "words", rows: 2, "aria-label": label, placeholder: label, required: true };
  const comment = remembered(h("textarea", attributes), key);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (!(await order(batch, { action, features: [feature], comment: comment.value }))) return;
    sessionStorage.removeItem(key);
    onTaken();
  };
  const send = h("div", { class: "buttons" }, h("button", { class: "primary" }, button));
  const parts = [h("h3", {}, heading), reason && h("p", {}, prose(reason)), comment, send];
  return h("form", { class: `approval ${kind}`, onsubmit }, parts);
}

/** All that is to be judged stands above the buttons, in no box that scrolls, so Approve is reached only past it. */
export function approvalForm(batch, feature, { task, step, matters, changed_tests: tests, editable, draft }, why, pages) {
  const editor = editable != null && h("textarea", { rows: 12, "aria-label": "Your version" }, draft ?? editable);
  const isEdited = () => editor && editor.value !== editable.replaceAll("\r\n", "\n");
  if (editor) remembered(editor, `edit ${task}`);
  const shown = h("div", { class: "subject" }, matters.map(drawMatter), drawPages(pages));
  const allows = tests.length > 0 && h("p", { class: "allows" }, "This changes existing tests, shown above: ", h("code", {}, tests.join(", ")));
  const attributes = { "aria-label": "Comment", placeholder: "A comment. Needed to reject.", required: true };
  const comment = remembered(h("input", attributes), `comment ${task}`);
  const answer = (fields) => order(batch, { features: [feature], task, ...fields });
  const edit = (event) => {
    [shown.hidden, editor.hidden, event.target.hidden] = [true, false, true];
    editor.focus();
  };
  const approve = () => answer({ action: "approve", comment: comment.value, edit: isEdited() ? editor.value : null });
  const reject = (event) => {
    event.preventDefault();
    answer({ action: "reject", comment: comment.value });
  };
  if (editor) editor.hidden = !isEdited();
  return h(
    "section",
    { class: "approval" },
    h("h3", {}, `Waits for your approval · ${step}`),
    why && !matters.some((matter) => matter.heading === why) && h("p", {}, prose(why)),
    shown,
    editor,
    h(
      "form",
      { class: "buttons", onsubmit: reject },
      allows,
      h("button", { type: "button", class: "primary", onclick: approve }, "Approve"),
      editor?.hidden && h("button", { type: "button", onclick: edit }, "Edit"),
      comment,
      h("button", { class: "danger" }, "Reject"),
    ),
  );
}
