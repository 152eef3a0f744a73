// The buttons inside messages and dialogs. Each names its action in data-act.

import { step } from "./branches.js";
import { compare } from "./compare.js";
import { checkLeastSure, toggleConfidence } from "./confidence.js";
import { showLarge } from "./dialogs.js";
import { edit } from "./editor.js";
import { focusView, rescueFocus } from "./focus.js";
import { t } from "./language.js";
import { attachLink } from "./links.js";
import { openModelMenu } from "./model_menu.js";
import { correct, rate, takeBack } from "./rating.js";
import { readAloud } from "./read_aloud.js";
import { choose, lowerDetail, overrule, questionBefore, raiseDetail, transcribe } from "./remedies.js";
import { call, preview, show } from "./server.js";
import { create, emit, save } from "./state.js";
import { asCsv, forClipboard } from "./tables.js";

/** Copies text by selecting it, for a page served over plain HTTP, which has no clipboard API. */
function copyBySelecting(button, text) {
  const area = create("textarea", { value: text, className: "unseen" });
  button.parentNode.append(area);
  area.select();
  document.execCommand("copy");
  area.remove();
  button.focus();
}

/** Puts text on the clipboard, with any `html` for programs that take that, and has the button confirm it. */
export async function copy(button, text, html = "") {
  if (!navigator.clipboard) copyBySelecting(button, text);
  else if (html) await navigator.clipboard.write([new ClipboardItem({ "text/plain": text, "text/html": html })]);
  else await navigator.clipboard.writeText(text);
  button.classList.add("copied");
  emit("spoken", t("Copied"));
  setTimeout(() => button.classList.remove("copied"), 1200);
}

/** Returns a code block's text. While its reply is being written, a long one goes on in the blocks after it. */
function codeOf(block) {
  const blocks = [...document.querySelectorAll(".code")];
  let text = block.querySelector("code").textContent;
  for (const later of blocks.slice(blocks.indexOf(block) + 1)) {
    if (!later.matches(".continued")) break;
    text += later.querySelector("code").textContent;
  }
  return text;
}

function loadMetadata(player) {
  return new Promise((resolve) => {
    player.onloadedmetadata = resolve;
    player.preload = "metadata";
    player.load();
  });
}

/** Returns a sent message's own words, without the captions of its files. */
const wordsOf = (message) =>
  [...message.querySelectorAll(".bubble > span:not(.file)")].map((span) => span.textContent).join("");

const tableOf = (button) => button.closest(".table").querySelector("table");

/** Each takes the button that was pressed, and the message that it is in. */
export const actions = {
  copy: (button) => copy(button, button.dataset.text),
  "copy-code": (button) => copy(button, codeOf(button.closest(".code"))),
  retry: (_button, message) => show("retry", { message: message.dataset.id }).then(focusView),
  continue: (_button, message) => show("continue", { message: message.dataset.id }).then(focusView),
  compare: (_button, message) => compare(message),
  confidence: toggleConfidence,
  "least-sure": checkLeastSure,
  step,
  rate,
  correct,
  unrate: takeBack,
  switch: (button) => show("switch", { message: button.dataset.to }),
  "save-marks": (button) => save("marks.json", button.dataset.json),
  "save-table": (button) => save("table.csv", asCsv(tableOf(button))),

  "copy-table"(button) {
    const { text, html } = forClipboard(tableOf(button));
    return copy(button, text, html);
  },

  /** Puts the message into the composer. */
  async edit(_button, message) {
    const { id } = message.dataset;
    const pieces = await call("source", { message: id });
    emit("edit", { id, isReply: message.matches(".reply"), pieces });
  },

  enlarge(button) {
    const { src, alt } = button.querySelector("img");
    showLarge(button.dataset.full ?? src, alt);
  },

  /** Shows the page that a reply cites, of the document that it is about. */
  "open-page"(button, message) {
    const { page } = button.dataset;
    showLarge(preview({ id: message.dataset.document }, { side: 2048, page }), t("Page {number}", { number: page }));
  },

  /** Opens "What the model saw". */
  async seen(_button, message) {
    const dialog = document.querySelector("#seen");
    dialog.querySelector(".dialog-body").innerHTML = await call("seen", { message: message.dataset.id });
    dialog.dataset.question = questionBefore(message).dataset.id;
    dialog.showModal();
  },

  overrule,
  choose,
  transcribe,
  models: openModelMenu,
  "read-aloud": readAloud,
  "attach-link": attachLink,
  "lower-detail": lowerDetail,
  "raise-detail": raiseDetail,

  /** Plays the recording that a reply is about, from the time on the button. */
  async seek(button, message) {
    const player = document.querySelector(`[data-file="${message.dataset.recording}"] :is(video, audio)`);
    player.scrollIntoView({ block: "nearest", behavior: "smooth" });
    if (player.readyState === HTMLMediaElement.HAVE_NOTHING) await loadMetadata(player);
    player.currentTime = Number(button.dataset.time);
    player.play().catch(() => {}); // a pause before it has started is no failure
  },

  /** Opens the editor on a file that has been sent. Applying a change asks again, on a new branch. */
  change(button, message) {
    const caption = button.closest(".file").querySelector(".caption");
    const index = [...message.querySelectorAll(".caption")].indexOf(caption);
    edit({
      ...JSON.parse(caption.dataset.part),
      accompanied: message.querySelectorAll(".file:is(.image, .video, .document)").length > 1,
      question: wordsOf(message),
      verb: t("Apply and ask again"),
      closed: rescueFocus,
      apply(file, view) {
        const parts = file ? [{ media: file.id, view }] : [];
        return show("revise", { message: message.dataset.id, index, parts });
      },
    });
  },
};
