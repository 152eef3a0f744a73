// Calls to ui/calls/, and uploads.

import { emit, state } from "./state.js";

export const root = new URL("../", import.meta.url);

function settings() {
  const fields = [...document.querySelectorAll('[id^="setting-"]')].flatMap((block) => {
    const input = block.querySelector("textarea, input:checked, input:not([type=radio])");
    return input ? [[block.id.replace("setting-", ""), input.type === "checkbox" ? input.checked : input.value]] : [];
  });
  return Object.fromEntries(fields);
}

const wellFormed = (value) => value?.toWellFormed?.() ?? value; // a browser's string may hold half a character

export async function call(name, args = {}) {
  const body = JSON.stringify({ conversation: state.conversation, settings: settings(), ...args }, (_, value) => wellFormed(value));
  const { result, error } = await fetch(new URL(`call/${name}`, root), { method: "POST", body })
    .then((answer) => answer.json())
    .catch(() => ({ error: "The server cannot be reached. Your draft is kept; try again when it is back." }));
  if (error) throw new Error(error);
  return result;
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
    request.open("POST", new URL(`media?name=${encodeURIComponent(wellFormed(file.name))}`, root));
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
