// What the panels share. The server holds the conversation; this is only which one is on show.

export const state = { conversation: null, leaf: "", hosted: false, running: false, model: null, view: "chat" };
export const PICTURED = ["image", "video", "document"];

const handlers = {};
const latest = {};

/** Panels load in any order, so a late listener is told the last thing it missed. */
export function on(name, handler) {
  (handlers[name] ??= []).push(handler);
  if (name in latest) handler(latest[name]);
}

export function emit(name, value) {
  latest[name] = value;
  handlers[name]?.forEach((handler) => handler(value));
}

/** Runs `work`, and puts its failure above the composer. */
export async function attempt(work) {
  try {
    emit("problem", ""), emit("news", "");
    return await work();
  } catch (error) {
    emit("problem", error.message);
  }
}

/** Runs `work`, and puts its failure inside the dialog. */
export async function guarded(dialog, work) {
  const problem = dialog.querySelector(".problem");
  try {
    await work();
    problem.hidden = true;
  } catch (error) {
    Object.assign(problem, { textContent: error.message, hidden: false });
  }
}

export function create(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}
