// What a person can do: give orders to a batch, and submit work.

import { get, path, post } from "./api.js";
import { byId } from "./dom.js";
import { go, linkToBatch } from "./route.js";

const DONE = {
  retry: "Retrying",
  revise: "Revising",
  drop: "Dropping",
  cancel: "Cancelled",
  approve: "Approved",
  reject: "Sent back",
  scale: "Scaled to",
  continue: "Continuing",
};
const HINTS = {
  request: "Let users export their orders as CSV",
  list: '[{"id": "F1", "behavior": "…", "verification": "pytest tests/test_export.py"}]\n\nor a Markdown checklist, or CSV',
};
let toastTimer;

function toast(text, failed) {
  const element = Object.assign(byId("toast"), { textContent: text, className: failed ? "failed" : "", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), failed ? 12_000 : 4_000);
}

const underWay = new Set();

/** Resolves to whether the order was taken. One that is already under way is not sent again. */
export async function order(batch, fields) {
  const key = JSON.stringify([batch, fields]);
  if (underWay.has(key)) return false;
  underWay.add(key);
  try {
    const receipt = await post(path("batches", batch, "orders"), fields);
    const done = fields.edit == null ? DONE[fields.action] : "Sent your edit for";
    toast(`${done} ${fields.workers ?? (receipt.features.join(", ") || "the batch")}`);
    if (receipt.batch !== batch) go({ batch: receipt.batch });
    return true;
  } catch (error) {
    toast(error.message, true);
    return false;
  } finally {
    underWay.delete(key);
  }
}

export function confirmed(title, text, yes) {
  const dialog = Object.assign(byId("confirm"), { returnValue: "" });
  for (const [part, textContent] of Object.entries({ title, text, yes }))
    Object.assign(byId(`confirm-${part}`), { textContent });
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/** `current()` gives the id of the batch that is shown. */
export function connectControls(current) {
  // By the second click of two, another button may stand where the first one did.
  const ignoreSecond = (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignoreSecond, { capture: true });
  byId("scale").onsubmit = (event) => {
    event.preventDefault();
    order(current(), { action: "scale", workers: byId("workers").valueAsNumber });
  };
  byId("retry-all").onclick = () => order(current(), { action: "retry" });
  byId("cancel-all").onclick = async () => {
    const [batch, text] = [current(), "Work in progress stops. What has landed stays on the branch."];
    if (await confirmed("Cancel the batch?", text, "Yes, cancel it")) order(batch, { action: "cancel" });
  };
  byId("new-work").onclick = askForWork;
}

async function askForWork() {
  const dialog = byId("work");
  const form = dialog.querySelector("form");
  const { kind, file, text, send, close } = form.elements;
  const fault = (message) => Object.assign(form.querySelector(".fault"), { textContent: message, hidden: !message });

  form.onchange = () => {
    file.hidden = kind.value !== "list";
    text.placeholder = HINTS[kind.value];
  };
  file.onchange = async () => (text.value = file.files[0] ? await decoded(file.files[0]) : "");
  close.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = true;
    try {
      const name = kind.value === "list" ? (file.files[0]?.name ?? "list") : null;
      const submit = (may_remove) => post("/work", { text: text.value, file_name: name, may_remove });
      const accepted = await submit(false).catch(async (error) => {
        if (!error.message.startsWith("this list lacks")) throw error;
        const text = `T${error.message.slice(1)}`;
        return (await confirmed("Remove unfinished features?", text, "Yes, remove them")) && submit(true);
      });
      if (accepted) {
        location.hash = linkToBatch(accepted.batch);
        toast(accepted.repeated ? "The service already has this work" : "Submitted");
        form.reset();
        dialog.close();
      }
    } catch (error) {
      fault(error.message);
    }
    send.disabled = false;
  };
  form.onchange();
  fault("");
  dialog.showModal();
  try {
    const { repository, branch } = await get("/service");
    form.querySelector("fieldset").disabled = send.disabled = !repository;
    byId("work-target").textContent = repository
      ? `For ${repository}, on ${branch}. A request adds to its open batch; a list takes the place of that batch's list.`
      : `This service has no repository of its own. Start it with --repo DIR, or run this in yours: greenline submit --server ${location.origin}`;
  } catch (error) {
    fault(error.message);
  }
}

async function decoded(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  return new TextDecoder({ 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8").decode(bytes);
}
