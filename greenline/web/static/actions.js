// What a person can do: give orders to a batch, and submit work.

import { get, path, post } from "./api.js";
import { byId } from "./dom.js";
import { linkToBatch } from "./route.js";

const DONE = { retry: "Retrying", cancel: "Cancelled", approve: "Approved", reject: "Sent back", scale: "Scaled to" };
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

export async function order(batch, fields) {
  try {
    const receipt = await post(path("batches", batch, "orders"), fields);
    toast(`${DONE[fields.action]} ${fields.workers ?? (receipt.features.join(", ") || "the batch")}`);
    if (receipt.batch !== batch) location.hash = linkToBatch(receipt.batch);
  } catch (error) {
    toast(error.message, true);
  }
}

/** `current()` gives the id of the batch that is shown. */
export function connectControls(current) {
  const confirm = byId("confirm");
  byId("scale").onsubmit = (event) => {
    event.preventDefault();
    order(current(), { action: "scale", workers: byId("workers").valueAsNumber });
  };
  byId("retry-all").onclick = () => order(current(), { action: "retry" });
  byId("cancel-all").onclick = () => {
    const batch = current();
    confirm.returnValue = "";
    confirm.onclose = () => confirm.returnValue === "yes" && order(batch, { action: "cancel" });
    confirm.showModal();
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
      const accepted = await post("/work", { text: text.value, file_name: name });
      location.hash = linkToBatch(accepted.batch);
      toast(accepted.repeated ? "The service already has this work" : "Submitted");
      form.reset();
      dialog.close();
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
