// What the panels share. The server holds the conversation; this is only which one is on show.

/**
 * `aside` says that `leaf`, the last message on show, ends another branch than the conversation's own. `account` is the
 * tag of the owner that the page was opened for. `locked` has the settings that only the operator chooses.
 */
export const state = {
  account: "",
  conversation: null,
  leaf: "",
  aside: false,
  hosted: false,
  locked: {},
  running: false,
  showsConfidence: false,
  model: null,
  view: "chat",
};

/** The operator's title, or "peekchat". */
export const PAGE_NAME = window.gradio_config.title;

/** The kinds of file that have a thumbnail. */
export const PICTURED = ["image", "video", "document"];

/** Tells a draft's strings from its chips. */
export const isText = (piece) => typeof piece === "string";

/** Returns a random id. `crypto.randomUUID` exists only on localhost and over HTTPS. */
export const randomId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");

const handlers = {};
const latest = {};

/** Listens for an event. Panels load in any order, so a late listener is told the last one that it missed. */
export function on(name, handler) {
  handlers[name] ??= [];
  handlers[name].push(handler);
  if (name in latest) handler(latest[name]);
}

export function emit(name, value) {
  latest[name] = value;
  for (const handler of handlers[name] ?? []) handler(value);
}

/** Runs `work`, and puts its failure above the composer. */
export async function attempt(work) {
  try {
    emit("problem", "");
    emit("news", "");
    return await work();
  } catch (error) {
    emit("problem", error.message);
  }
}

/** Runs `work`, and puts its failure inside the dialog. Work that was called off has not failed. */
export async function guarded(dialog, work) {
  const problem = dialog.querySelector(".problem");
  try {
    await work();
    problem.hidden = true;
  } catch (error) {
    if (error.name !== "AbortError") showText(problem, error.message);
  }
}

/** Sets an element's text, and hides the element if there is none. */
export function showText(element, text) {
  element.textContent = text;
  element.hidden = !text;
}

export function create(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Gives `content` to the user as a download. */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}
