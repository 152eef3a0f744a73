// Each conversation, the new chat, Batch and Live have a draft and settings of their own. This keeps track of which
// is on show, and puts its settings in the panel.

import { SavedDraft } from "./saved_drafts.js";
import { settings, showSettings } from "./settings.js";
import { emit, on, state } from "./state.js";

const NEW_CHAT = "new";

/** The drafts that this tab has shown, by place. */
const drafts = new Map();
/** For each view, its draft and the `base` settings that the draft's own are laid over. */
const views = { chat: null, batch: null, live: null };
/** The view whose settings the panel shows. */
let inPanel = null;
/** What was changed in the panel before the first conversation had opened. */
let earlyChanges = {};
/** The view in which a model was picked, while that model loads. */
let picking = null;

/** Returns the draft of a place. `onServer` lists the server's, if it has just told them. */
function draftAt(place, onServer) {
  const known = drafts.get(place);
  if (!known || (onServer && !known.isAhead)) drafts.set(place, new SavedDraft(place, onServer, known?.id));
  return drafts.get(place);
}

/** Has the server save every draft that it lacks. It resolves when that has been tried. */
export const saveDrafts = () => Promise.all([...drafts.values()].map((draft) => draft.save()));

/** Takes the drafts out of this tab's storage. Any that the server lacks stays in the browser, for its owner. */
export function hideDrafts() {
  for (const draft of drafts.values()) draft.isOnShow = false;
}

/** Keeps the model in the header as the choice of the view on show, so that it outlives a reload. */
export function keepModel() {
  if (inPanel) changeOwn(inPanel, "model", settings().model);
}

/** Returns the model of the view on show, or nothing if it takes whichever is loaded. */
export const modelInForce = () => inPanel?.draft.settings.model ?? inPanel?.base.model ?? "";

function changeOwn({ draft }, name, value) {
  draft.settings = { ...draft.settings, [name]: value };
  draft.changed();
}

function fillPanel() {
  const view = views[state.view];
  if (!view) return;
  if (inPanel && inPanel !== view) inPanel.base.model ||= settings().model;
  inPanel = view;
  showSettings({ ...view.base, ...view.draft.settings });
}

/** Drops those of a draft's settings that a call has just stored with the conversation. */
function dropStored(draft, stored) {
  const unsent = Object.entries(draft.settings).filter(([name, value]) => stored[name] !== value);
  draft.settings = Object.fromEntries(unsent);
}

/** Makes the draft of the opened conversation the chat's. With `carries`, it takes over what the last one held. */
function changeChat({ conversation, drafts: onServer, defaults, carries }) {
  const place = conversation ?? NEW_CHAT;
  const left = views.chat;
  const draft = draftAt(place, onServer?.[place]);
  if (left) left.draft.isOnShow = false;
  if (left && carries) {
    const { pieces, edit } = left.draft;
    draft.pieces = [...draft.pieces, ...(edit?.setAside ?? []), ...pieces];
    draft.settings = { ...draft.settings, ...left.draft.settings };
    Object.assign(left.draft, { pieces: [], sending: [], edit: null, settings: {} });
    left.draft.changed();
  }
  // A new chat starts with the settings of the chat before it.
  const base = left ? { ...left.base, ...left.draft.settings } : { ...defaults };
  views.chat = { draft, base };
  draft.isOnShow = true;
}

function openTabs({ drafts: onServer, defaults }) {
  for (const name of ["batch", "live"]) {
    views[name] = { draft: draftAt(name, onServer[name]), base: { ...defaults } };
    views[name].draft.isOnShow = true;
    emit(`${name}-draft`, views[name].draft);
  }
}

function onOpened(opened) {
  const isFirst = !views.chat;
  if (isFirst) openTabs(opened);
  if (isFirst || opened.changed) changeChat(opened);
  const { chat } = views;
  if (opened.conversation) chat.base = { ...opened.settings, model: opened.model };
  if (opened.stored) dropStored(chat.draft, opened.stored);
  for (const [name, value] of Object.entries(earlyChanges)) changeOwn(views[state.view], name, value);
  earlyChanges = {};
  chat.draft.changed();
  fillPanel();
  emit("chat-draft", chat.draft);
}

/** Makes a picked model the choice of the view that it was picked in. If it fails to load, the old one comes back. */
function onModel({ picked, loading, loaded }) {
  if (!picked) return;
  picking ??= inPanel;
  const view = picking;
  if (view) changeOwn(view, "model", loading ? picked : loaded);
  if (loading) return;
  picking = null;
  if (view !== inPanel) fillPanel();
}

export function mountPlaces() {
  on("opened", onOpened);
  on("view", fillPanel);
  on("model", onModel);
  on("setting", ({ name, value }) => {
    if (inPanel) changeOwn(inPanel, name, value);
    else earlyChanges[name] = value;
  });
  on("uploaded", () => {
    for (const draft of drafts.values()) draft.changed();
  });
  // An upload waits for the server to learn which files have left a draft, and an opening for what is being left.
  for (const name of ["uploading", "leaving"]) on(name, (waits) => waits.push(saveDrafts()));
  window.addEventListener("beforeunload", (event) => {
    if ([...drafts.values()].some((draft) => draft.isAtRisk)) event.preventDefault();
  });
  document.addEventListener("visibilitychange", saveDrafts);
}

/** Keeps what a text box holds in the draft of "batch" or "live". Its own text stays if there is no such draft. */
export function keepText(name, box) {
  let hasBeenTyped = false;
  let save = () => {
    hasBeenTyped = true;
  };
  box.addEventListener("input", () => save());
  on(`${name}-draft`, (draft) => {
    save = () => {
      draft.pieces = box.value ? [box.value] : [];
      draft.changed();
    };
    if (hasBeenTyped) save();
    else if (draft.pieces.length) box.value = draft.pieces.join("");
  });
}
