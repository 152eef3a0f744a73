// The thumbs under a reply, and the dialog that says what a rating shares and takes a correction.

import { confirmed } from "./dialogs.js";
import { t } from "./language.js";
import { replaceText } from "./presets.js";
import { call, refresh } from "./server.js";
import { emit, guarded, state } from "./state.js";

/** The corrections that have been typed and not saved, by their replies' ids. */
const unsaved = new Map();

const pressedThumb = (message) => message.querySelector("[data-act=rate][aria-pressed=true]");
const correctionOf = (message) => message.querySelector(".correction")?.textContent ?? "";

async function save(message, rating) {
  await call("rate", { message: message.dataset.id, ...rating });
  await refresh();
  emit("spoken", t("Rated"));
}

/** Opens the dialog. Nothing is stored until its form is sent. */
function openDialog(message, good) {
  const dialog = document.querySelector("#rate");
  const form = dialog.querySelector("form");
  const { correction } = form.elements;
  const { id } = message.dataset;
  const submit = form.querySelector(".solid");

  dialog.querySelector("h2").textContent = good ? t("A good reply") : t("A bad reply");
  dialog.querySelector("#sharing").hidden = !state.hosted;
  dialog.querySelector("[data-expiring]").hidden = !state.expires;
  dialog.querySelector(".problem").hidden = true;
  submit.textContent = state.hosted ? t("Rate and share") : t("Save");
  correction.value = unsaved.get(id) ?? correctionOf(message);
  correction.oninput = () => unsaved.set(id, correction.value);
  correction.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  dialog.querySelector("[data-copy-reply]").onclick = () =>
    replaceText(correction, message.querySelector("[data-act=copy]").dataset.text);
  const wasTold = state.hosted;
  form.onsubmit = (event) => {
    event.preventDefault();
    guarded(dialog, async () => {
      await save(message, { good, text: correction.value, confirmed: wasTold });
      unsaved.delete(id);
      dialog.close();
    });
  };
  dialog.showModal();
  if (!matchMedia("(pointer: coarse)").matches) correction.focus(); // on a touch screen, the keyboard would hide the text
}

/** Deletes a reply's rating. It asks first if a correction would go with it. */
export async function takeBack(_button, message) {
  const question = t("Take back your rating, and delete its correction?");
  if (correctionOf(message) && !(await confirmed(question, t("Take back")))) return;
  pressedThumb(message)?.focus(); // the button that has the focus may be about to go
  await call("unrate", { message: message.dataset.id });
  await refresh();
  emit("spoken", t("The rating is taken back"));
}

/** Handles a thumb. One that is pressed already takes the rating back. A hosted visitor is first told what is shared. */
export async function rate(button, message) {
  const good = button.value === "good";
  if (button.ariaPressed === "true") await takeBack(button, message);
  else if (state.hosted) openDialog(message, good);
  else await save(message, { good, text: correctionOf(message) });
}

/** Opens the dialog for a reply that has been rated. */
export function correct(_button, message) {
  openDialog(message, pressedThumb(message).value === "good");
}
