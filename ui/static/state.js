// What the panels share. The server holds the conversation; this is only which one is on show.

export const state = { conversation: null, running: false, model: null, view: "chat" };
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
    emit("problem", "");
    return await work();
  } catch (error) {
    emit("problem", error.message);
  }
}

export function create(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}
