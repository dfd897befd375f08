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
    const said = `${done} ${fields.workers ?? (receipt.features.join(", ") || "the batch")}`;
    toast(receipt.notes.length ? `${said}. ${receipt.notes.join(" ")}` : said);
    if (receipt.batch !== batch) go({ batch: receipt.batch });
    return true;
  } catch (error) {
    toast(error.message, true);
    return false;
  } finally {
    underWay.delete(key);
  }
}

/** Resolves to false, or to the `words` that were typed if the question has a `prompt` for some. */
export function confirmed(title, text, yes, prompt) {
  const dialog = Object.assign(byId("confirm"), { returnValue: "" });
  for (const [part, textContent] of Object.entries({ title, text, yes }))
    Object.assign(byId(`confirm-${part}`), { textContent });
  const words = Object.assign(byId("confirm-words"), { hidden: !prompt, placeholder: prompt ?? "", value: "" });
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" && { words: words.value });
  });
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
  byId("retry-all").onclick = async () => {
    const [batch, text] = [current(), "Their work so far is thrown away. To keep it, open each and give a hint."];
    if (await confirmed("Start the blocked features again?", text, "Yes, start again")) order(batch, { action: "retry" });
  };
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

  const chosen = () => kind.value === "list" && file.files[0];
  form.onchange = () => {
    file.hidden = kind.value !== "list";
    text.placeholder = HINTS[kind.value];
    text.hidden = text.disabled = Boolean(chosen());
  };
  close.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = true;
    try {
      const name = kind.value === "list" ? (file.files[0]?.name ?? "list") : null;
      const content = chosen() ? { file: await base64(chosen()) } : { text: text.value };
      const submit = (may_remove) => post("/work", { ...content, file_name: name, may_remove });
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

/** A file goes to the service as it is, so that it is read just as `greenline plan` reads it. */
function base64(file) {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(reader.result.split(",").at(-1));
    reader.onerror = () => reject(reader.error);
  });
}
