// Asks a question again with its files changed: from a notice's button, or from "What the model saw".

import { asParts } from "./draft.js";
import { edit } from "./editor.js";
import { focusView, rescueFocus } from "./focus.js";
import { t } from "./language.js";
import { call, show } from "./server.js";
import { create, isText, PICTURED } from "./state.js";
import { openWholeFile } from "./whole_file.js";

/** Returns the message that a reply answers. */
export function questionBefore(reply) {
  let node = reply;
  while (!node.matches(".user")) node = node.previousElementSibling;
  return node;
}

/** Returns the `file` and `view` of a file in the conversation on show. */
const partOf = (id) => JSON.parse(document.querySelector(`.file[data-file="${id}"] .caption`).dataset.part);

/**
 * Opens the editor on the pages or frames that the model was `given`, with the focus in a `field`. A file from an
 * earlier message is then attached to this question too.
 */
async function chooseAgain(message, id, given, field) {
  const pieces = await call("source", { message });
  const own = pieces.find((piece) => piece.file?.id === id);
  const { file, view } = own ?? partOf(id);
  const others = pieces.filter((piece) => piece !== own);
  edit({
    file,
    view: { ...view, frames: null, fps: null, ...given },
    accompanied: others.some((piece) => PICTURED.includes(piece.file?.kind)),
    question: pieces.filter(isText).join(""),
    verb: t("Apply and ask again"),
    field,
    closed: rescueFocus,
    apply(file, view) {
      const revised = others.toSpliced(Math.max(pieces.indexOf(own), 0), 0, ...(file ? [{ file, view }] : []));
      return show("edit", { message, parts: asParts(revised) });
    },
  });
}

/** Goes from "What the model saw" to the editor. */
export function overrule(button) {
  const dialog = button.closest("dialog");
  const { file, given } = button.closest(".seen-part").dataset;
  dialog.close();
  return chooseAgain(dialog.dataset.question, file, JSON.parse(given));
}

/** Goes from a notice to the editor. */
export async function choose(button, reply) {
  const { about, field } = button.dataset;
  const seen = create("template", { innerHTML: await call("seen", { message: reply.dataset.id }) }); // it loads nothing
  const part = [...seen.content.querySelectorAll(`.seen-part[data-file="${about}"]`)].at(-1);
  const given = part && ["pages", "times"].includes(field) ? JSON.parse(part.dataset.given) : {};
  await chooseAgain(questionBefore(reply).dataset.id, about, given, field);
}

/** Asks again with the button's file at low detail, or all the question's files if it names none. */
export async function lowerDetail(button, reply) {
  const { about } = button.dataset;
  const message = questionBefore(reply).dataset.id;
  const isConcerned = (piece) => piece.file && (!about || piece.file.id === about);
  const lowered = (piece) => (isConcerned(piece) ? { ...piece, view: { ...piece.view, detail: "low" } } : piece);
  const pieces = await call("source", { message });
  await show("edit", { message, parts: asParts(pieces.map(lowered)) });
  focusView();
}

/** Asks again with a shrunk picture at the detail that the button names. */
export async function raiseDetail(button, question) {
  const caption = button.closest(".file").querySelector(".caption");
  const { file, view } = JSON.parse(caption.dataset.part);
  const index = [...question.querySelectorAll(".caption")].indexOf(caption);
  const parts = [{ media: file.id, view: { ...view, detail: button.value } }];
  await show("revise", { message: question.dataset.id, index, parts });
  focusView();
}

export const transcribe = (button) => openWholeFile(partOf(button.dataset.about).file);
