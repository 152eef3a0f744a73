// Calls to ui/calls.py, which travel as one Gradio event so that the settings go with them; and uploads.

import { emit, state } from "./state.js";

export const root = new URL("../", import.meta.url);
const UNREACHABLE = "The server cannot be reached. Your draft is kept; try again when it is back.";

const waiting = new Map();
let tickets = 0;
let connected;
const connection = new Promise((resolve) => (connected = resolve));

export function connect(trigger, onValue) {
  onValue(({ ticket, result, error }) => {
    const call = waiting.get(ticket);
    error ? call?.reject(new Error(error)) : call?.resolve(result);
  });
  connected(trigger);
}

export const reachable = () => fetch(new URL("../../healthz", root)).then((answer) => answer.status < 502 || answer.status === 503, () => false);

export async function call(name, args = {}) {
  const trigger = await connection;
  const ticket = ++tickets;
  let watchdog;
  try {
    return await new Promise((resolve, reject) => {
      waiting.set(ticket, { resolve, reject });
      // Gradio does not tell the script when an event fails to arrive.
      watchdog = setInterval(async () => (await reachable()) || reject(new Error(UNREACHABLE)), 1000);
      trigger("ask", { ticket, name, arguments: { conversation: state.conversation, ...args } });
    });
  } finally {
    clearInterval(watchdog);
    waiting.delete(ticket);
  }
}

let shown = 0;

/** A call that answers with the conversation. A slow answer never replaces a later one. */
export async function show(name, args) {
  const turn = ++shown;
  const opened = await call(name, args);
  if (turn < shown && name === "open") return;
  const changed = opened.conversation !== state.conversation;
  Object.assign(state, { conversation: opened.conversation, running: opened.running });
  const address = new URL(location.href);
  address.searchParams.set("chat", opened.conversation ?? "new");
  history.replaceState(null, "", address);
  emit("opened", { ...opened, changed, by: name });
}

/** Resolves to the stored file's measurements. */
export function upload(file, progress = () => {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
    request.open("POST", new URL(`media?name=${encodeURIComponent(file.name.toWellFormed?.() ?? file.name)}`, root));
    request.responseType = "json";
    request.upload.onprogress = (event) => progress(event.loaded / event.total);
    request.onerror = () => reject(new Error(`${file.name} could not be sent. It may be a folder, or the server is down.`));
    request.onload = () =>
      request.status === 200
        ? resolve(request.response)
        : reject(new Error(request.response?.error ?? `${file.name} was refused (HTTP ${request.status}).`));
    request.send(file);
  });
}

export const preview = (file, query) => new URL(`media/${file.id}/preview?${new URLSearchParams(query)}`, root).href;
