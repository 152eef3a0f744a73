// Calls to ui/calls/, and uploads.

import { t } from "./language.js";
import { settings } from "./settings.js";
import { emit, state } from "./state.js";

export const root = new URL("../", import.meta.url);

const SHARED_FIELDS = [
  "account",
  "conversation",
  "running",
  "leaf",
  "aside",
  "hosted",
  "locked",
  "lifetime",
  "expires",
  "pace",
];
/** The calls after which the conversation has the settings that were sent with them. */
const STORES_SETTINGS = ["send", "edit", "revise", "retry", "continue", "compare", "branch"];

/** Replaces any half of a character in a string. A browser's string may hold one, which the server would refuse. */
const wellFormed = (value) => value?.toWellFormed?.() ?? value;

/** Names the owner that the page was opened for, so that the server acts for no other. See web/accounts.py. */
export const ACCOUNT_HEADER = "x-peekchat-account";

async function post(name, body, signal) {
  const headers = { [ACCOUNT_HEADER]: state.account };
  try {
    const answer = await fetch(new URL(`call/${name}`, root), { method: "POST", headers, body, signal });
    return { status: answer.status, ...(await answer.json()) };
  } catch {
    signal?.throwIfAborted();
    return { error: t("The server cannot be reached. Your draft is kept; try again when it is back.") };
  }
}

/**
 * Makes a call, and resolves to its result. A refusal is thrown, with its `status` and any `retryAfter`. Aborting
 * `signal` hangs up, which also ends the server's work on it.
 */
export async function call(name, args = {}, signal = null) {
  const { conversation, leaf, showsConfidence } = state;
  const request = { conversation, leaf, settings: settings(), shows_confidence: showsConfidence, ...args };
  const body = JSON.stringify(request, (_, value) => wellFormed(value));
  const { result, error, ...details } = await post(name, body, signal);
  if (details.needsCookie && window.top !== window) emit("frame-has-no-cookies");
  if (details.status === 401) emit("logged-out");
  if (error) throw Object.assign(new Error(error), details);
  return result;
}

/** The messages on show, as the server last described them. */
let held = [];

/** Returns the digests of the last message and of those 1, 2, 4, 8… before it: few, however long the list. */
function digestsOf(messages) {
  const digests = [];
  for (let back = 0; back < messages.length; back = Math.max(1, back * 2)) digests.push(messages.at(-1 - back).digest);
  return digests;
}

/** Makes a call that answers with the conversation, and fills in the leading messages that the server left out. */
async function fetchConversation(name, args) {
  const before = held; // another answer may replace `held` while this one is on its way
  const { kept, messages, ...opened } = await call(name, { ...args, known: digestsOf(before) });
  return { ...opened, messages: [...before.slice(0, kept), ...messages] };
}

/** Puts the conversation on show into the address. With `isNewEntry`, Back leads to the one before. */
function updateAddress(isNewEntry) {
  const address = new URL(location.href);
  address.searchParams.set("chat", state.conversation ?? "new");
  address.searchParams.delete("copy");
  if (state.aside) address.searchParams.set("at", state.leaf);
  else address.searchParams.delete("at");
  if (isNewEntry && address.href !== location.href) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
}

/**
 * Makes `opened` the conversation on show, and tells the panels. `cause` has `by`, the name of the call that it came
 * from, and may have `chosen`, `carries` and `stored`, as `show` describes them.
 */
function adopt(opened, cause) {
  const changed = opened.conversation !== state.conversation;
  for (const field of SHARED_FIELDS) state[field] = opened[field];
  held = opened.messages;
  updateAddress(cause.chosen && changed);
  emit("opened", { ...opened, ...cause, changed });
}

/** How many times `show` has been called, and how many of those calls have yet to be answered. */
let started = 0;
let unanswered = 0;
/** The number of the last call that leads to another conversation, and its end. */
let lastLeaving = 0;
let arriving = Promise.resolve();

/** Resolves once any conversation that is being opened is on show, or has failed to open. */
export const arrived = () => arriving;

/** Opens another conversation. The panels hear of "leaving" at once, so that what is typed next belongs to it. */
async function goTo(name, args, number) {
  lastLeaving = number;
  const waits = [];
  emit("leaving", waits);
  try {
    await Promise.all(waits);
    const opened = await fetchConversation(name, { ...args, with_drafts: true });
    if (number === started) adopt(opened, { by: name, chosen: args.chosen, carries: args.carries });
  } finally {
    if (number === lastLeaving) emit("arrived");
  }
}

/** Makes a call about the conversation on show. If the user has gone to another by its end, the page stays there. */
async function change(name, args, number) {
  const { conversation } = state;
  const stored = STORES_SETTINGS.includes(name) ? settings() : null;
  const opened = await fetchConversation(name, args);
  if (name === "open" && number !== started) return;
  await arriving;
  const hasLeft = lastLeaving > number && opened.conversation !== state.conversation;
  if (hasLeft) emit("history");
  else adopt(opened, { by: name, stored, carries: conversation === null });
}

/**
 * Makes a call that answers with the conversation, and shows that. A slow "open" never replaces a later call.
 * With `chosen`, the user asked for the conversation. With `carries`, the draft moves there.
 */
export async function show(name, args = {}) {
  started += 1;
  unanswered += 1;
  const isAnother = "conversation" in args && (args.conversation !== state.conversation || !state.account);
  const isLeaving = ["copy", "batch-open"].includes(name) || (name === "open" && (isAnother || args.latest));
  const showing = (isLeaving ? goTo : change)(name, args, started);
  if (isLeaving) arriving = showing.catch(() => {});
  try {
    await showing;
  } finally {
    unanswered -= 1;
  }
}

/** Fetches the conversation on show again. It gives way to anything that the user has asked for meanwhile. */
export async function refresh() {
  const number = started;
  const opened = await fetchConversation("open", { message: state.aside ? state.leaf : "" });
  if (number === started && !unanswered && opened.conversation === state.conversation) adopt(opened, { by: "open" });
}

/**
 * Uploads a file, and resolves to the route's answer, by default its measurements. `progress` is told the share that
 * has been sent. Aborting `signal` hangs up.
 */
export function upload(file, progress = () => {}, route = "media", signal = null) {
  return new Promise((resolve, reject) => {
    const fail = (message) => reject(Object.assign(new Error(message), { status: request.status }));
    const request = new XMLHttpRequest(); // fetch cannot report an upload's progress
    request.open("POST", new URL(`${route}?name=${encodeURIComponent(wellFormed(file.name))}`, root));
    request.setRequestHeader(ACCOUNT_HEADER, state.account);
    request.responseType = "json";
    request.upload.onprogress = (event) => progress(event.loaded / event.total);
    request.onerror = () =>
      fail(t("{name} could not be sent. It may be a folder, or the server is down.", { name: file.name }));
    request.onload = () => {
      if (request.status === 401) emit("logged-out");
      if (request.status === 200) resolve(request.response);
      else
        fail(
          request.response?.error ??
            t("{name} was refused (HTTP {status}).", { name: file.name, status: request.status }),
        );
    };
    request.onabort = () => reject(signal?.reason ?? new Error(t("The upload was stopped.")));
    signal?.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

/** Returns the address of a picture of a stored file. */
export const preview = (file, query) => new URL(`media/${file.id}/preview?${new URLSearchParams(query)}`, root).href;
