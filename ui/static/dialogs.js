// What all dialogs share.

import { mountCapture } from "./capture.js";
import { mountEditor } from "./editor.js";
import { t } from "./language.js";
import { mountModelMenu } from "./model_menu.js";
import { create } from "./state.js";
import { mountWholeFile } from "./whole_file.js";

/** Asks a question, and resolves to whether the user agreed. A browser's confirm() is blocked in a foreign frame. */
export function confirmed(question, verb, otherwise = t("Cancel")) {
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector(".solid").textContent = verb;
  dialog.querySelector(".plain").textContent = otherwise;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}

/** Shows a picture over the whole page. */
export function showLarge(src, alt) {
  const lightbox = document.querySelector("#lightbox");
  lightbox.querySelector("img").replaceWith(create("img", { src, alt }));
  lightbox.showModal();
}

/** Closes a dialog on a click on its backdrop or its close button. A drag that began inside is no such click. */
function closeOnDismissal(dialog) {
  let beganOnBackdrop = false;
  dialog.addEventListener("pointerdown", (event) => {
    beganOnBackdrop = event.target === dialog;
  });
  dialog.addEventListener("click", (event) => {
    const isDismissed = event.target.closest("[data-close]") || (beganOnBackdrop && event.target === dialog);
    if (isDismissed || dialog.id === "lightbox") dialog.close();
  });
}

export function mount({ element }) {
  for (const dialog of element.querySelectorAll("dialog")) closeOnDismissal(dialog);
  mountEditor(element.querySelector("#editor"));
  mountCapture(element.querySelector("#capture"));
  mountModelMenu(element.querySelector("#models"));
  mountWholeFile(element);
}
