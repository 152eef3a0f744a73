// Sending, stopping and attaching.

import { capture } from "./capture.js";
import { ensureUploaded, newChip } from "./chips.js";
import { mountDictation } from "./dictation.js";
import { asParts, Draft } from "./draft.js";
import { rescueFocus } from "./focus.js";
import { mountGauge } from "./gauge.js";
import { t } from "./language.js";
import { mountLinks } from "./links.js";
import { choosePreset } from "./presets.js";
import { arrived, call, root, show } from "./server.js";
import { attempt, emit, isText, on, showText, state } from "./state.js";
import { mountOffers } from "./whole_file.js";
import { Writing } from "./writing.js";

/** Where Escape has a meaning of its own. */
const SEARCH = "#search";

/** Takes files that are dropped anywhere on the page, and text that is dropped on the draft. */
function mountDropping(draft) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  /** Whether what is dragged comes from the draft itself. The browser moves that, with its chips. */
  let isOwnDrag = false;
  document.addEventListener("dragstart", ({ target }) => {
    isOwnDrag = draft.area.contains(target);
  });
  document.addEventListener("dragend", () => {
    isOwnDrag = false;
  });
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  document.addEventListener("dragleave", (event) => {
    const hasLeftThePage = !event.relatedTarget;
    if (hasLeftThePage) document.body.classList.remove("dropping");
  });
  document.addEventListener("drop", (event) => {
    document.body.classList.remove("dropping");
    const isMove = isOwnDrag && !hasFiles(event);
    isOwnDrag = false;
    if (isMove) return;
    if (!hasFiles(event) && !draft.area.contains(event.target)) return;
    event.preventDefault(); // dropped text would bring its markup, and load its pictures
    if (state.view !== "chat") {
      emit(`dropped-on-${state.view}`, event.dataTransfer);
      return;
    }
    draft.placeCaret(event.clientX, event.clientY);
    if (hasFiles(event)) draft.attach(event.dataTransfer.files);
    else draft.write(event.dataTransfer.getData("text/plain"));
  });
}

/** Waits for files to be stored, and tries again those that could not be. Throws if they cannot be sent after that. */
async function finishUploads(getChips) {
  const { conversation, view } = state;
  await Promise.all(getChips().map(ensureUploaded));
  const hasMoved = conversation !== state.conversation || view !== state.view;
  if (hasMoved) throw new Error(t("Not sent, as you left the chat during the upload. The draft is kept there."));
  const unusable = getChips().find((chip) => !chip.file);
  if (!unusable) return;
  const reason = unusable.error ?? t("{name} is still being read.", { name: unusable.name });
  throw new Error(t("{reason} Remove it to send the rest.", { reason }));
}

async function exampleFile({ file: name, from }) {
  const answer = await fetch(new URL(from, root)).catch(() => null);
  if (!answer?.ok) throw new Error(t("{name} could not be fetched from the server. Reload the page.", { name }));
  return new File([await answer.blob()], name);
}

export function mount({ element }) {
  const find = (selector) => element.querySelector(selector);
  const draft = new Draft(find("#composer"));
  const send = find("#send");
  const stop = find("#stop");
  const draw = find("#draw");
  const picker = find("#attach input");
  const writing = new Writing(draft, find("#editing"));
  const dictation = mountDictation(find("#dictate"), find("#dictation"), draft);
  let isSending = false;

  /** Runs a send, unless another is under way. */
  async function alone(work) {
    if (isSending) return;
    isSending = true;
    send.ariaBusy = "true";
    try {
      await arrived();
      if (!writing.saved) throw new Error(t("The server cannot be reached. Reload the page when it is back."));
      await work();
    } finally {
      isSending = false;
      send.ariaBusy = null;
    }
  }

  async function sendDraft() {
    if (!draft.pieces.length) return;
    if (state.running) throw new Error(t("A reply is still being written. Wait for it, or press Stop."));
    await finishUploads(() => draft.chips);
    const { edit } = writing.saved;
    const isDrawing = !draw.hidden && draw.ariaPressed === "true";
    const body = { parts: asParts(draft.pieces), message: edit?.message ?? state.leaf, draw: isDrawing };
    try {
      await writing.sendWith(() => show(edit ? "edit" : "send", body));
    } catch (error) {
      if (error.status === 404 && state.conversation) emit("gone", state.conversation);
      throw error;
    }
  }

  /**
   * Sends one of the welcome page's examples. Whatever the user had typed stays in the composer. An example that has no
   * prompt is attached there instead, for the user to ask about.
   */
  async function takeExample(parts) {
    const fetched = await Promise.all(parts.map((part) => part.text ?? exampleFile(part)));
    if (!fetched.some(isText)) {
      draft.attach(fetched);
      return;
    }
    const pieces = fetched.map((piece) => (isText(piece) ? piece : newChip(piece)));
    await finishUploads(() => pieces.filter((piece) => !isText(piece)));
    await show("send", { parts: asParts(pieces) });
  }

  /** While the user dictates, Enter and Send finish that, so that the words can be read before they go. */
  const submit = () => (dictation.isOn ? dictation.advance() : alone(sendDraft));
  const stopReply = () => attempt(() => call("stop"));
  const attachOne = (file) => draft.attach([file]);

  send.onclick = () => {
    draft.focus();
    attempt(submit);
  };
  stop.onclick = () => {
    draft.focus();
    stopReply();
  };
  draft.area.addEventListener("keydown", (event) => {
    if (event.target !== draft.area || event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    attempt(submit);
  });
  document.addEventListener("keydown", (event) => {
    const isElsewhere = state.view !== "chat" || event.defaultPrevented || document.querySelector("dialog[open]");
    if (event.key !== "Escape" || isElsewhere || event.target.closest(SEARCH)) return;
    if (dictation.isOn) dictation.cancel();
    else if (state.running) stopReply();
    else writing.cancelEdit();
  });
  draft.area.addEventListener("take-focus", () => draft.focus());

  find("#attach button").onclick = () => picker.click();
  picker.onchange = () => {
    emit("problem", "");
    draft.attach(picker.files);
    picker.value = "";
  };
  find("#camera").onclick = () => attempt(() => capture({ video: true }, attachOne));
  find("#microphone").onclick = () => attempt(() => capture({ video: false }, attachOne));
  find("#show-presets").onclick = () => {
    const typed = draft.pieces.filter(isText).join("");
    choosePreset(typed.trim(), (prompt) => draft.write(prompt));
  };
  draw.onclick = () => {
    draw.ariaPressed = draw.ariaPressed !== "true";
  };

  on("problem", (text) => showText(find("#problem"), text));
  on("news", (text) => showText(find("#news"), text));
  on("frame-has-no-cookies", () => {
    find("#own-tab a").href = location.pathname;
    find("#own-tab").hidden = false;
  });
  on("model", ({ able }) => {
    draw.hidden = !able?.draws;
  });
  on("opened", ({ running }) => {
    const hasJustEnded = !running && !stop.hidden;
    if (hasJustEnded) emit("problem", "");
    send.hidden = running;
    stop.hidden = !running;
    queueMicrotask(rescueFocus); // once every panel has changed
  });
  on("example", (parts) => attempt(() => alone(() => takeExample(parts))));

  mountGauge(find("#gauge"), find("#indexing"), draft, () => writing.saved?.edit?.message ?? "");
  mountOffers(find("#whole-file-offers"), draft);
  mountLinks(find("#link-offers"), draft);
  mountDropping(draft);
  if (!matchMedia("(pointer: coarse)").matches) draft.focus();
}
