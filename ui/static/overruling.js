// From "What the model saw" to the editor, to ask a question again with pages or frames of the user's own choice.

import { asParts } from "./draft.js";
import { edit } from "./editor.js";
import { rescueFocus } from "./focus.js";
import { t } from "./language.js";
import { call, show } from "./server.js";
import { isText, PICTURED } from "./state.js";

/** Returns the message that a reply answers. */
export function questionBefore(reply) {
  let node = reply;
  while (!node.matches(".user")) node = node.previousElementSibling;
  return node;
}

/** Opens the editor on what the model got. A file from an earlier message is then attached to this question too. */
export async function overrule(button) {
  const dialog = button.closest("dialog");
  const message = dialog.dataset.question;
  const { file: id, given } = button.closest(".seen-part").dataset;
  const pieces = await call("source", { message });
  const own = pieces.find((piece) => piece.file?.id === id);
  const { file, view } = own ?? JSON.parse(document.querySelector(`.file[data-file="${id}"] .caption`).dataset.part);
  const others = pieces.filter((piece) => piece !== own);
  dialog.close();
  edit({
    file,
    view: { ...view, frames: null, fps: null, ...JSON.parse(given) },
    accompanied: others.some((piece) => PICTURED.includes(piece.file?.kind)),
    question: pieces.filter(isText).join(""),
    verb: t("Apply and ask again"),
    closed: rescueFocus,
    apply(file, view) {
      const revised = others.toSpliced(Math.max(pieces.indexOf(own), 0), 0, ...(file ? [{ file, view }] : []));
      return show("edit", { message, parts: asParts(revised) });
    },
  });
}
