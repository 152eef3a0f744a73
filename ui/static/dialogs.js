// What all dialogs share.

import { mountCapture } from "./capture.js";
import { mountEditor } from "./editor.js";

/** Our own, since a browser's confirm() is blocked inside another site's frame. */
export function confirmed(question, verb) {
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector(".solid").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function mount({ element }) {
  for (const dialog of element.querySelectorAll("dialog")) {
    // A press that began inside, such as a drag, is not a click on the backdrop.
    let onBackdrop = false;
    dialog.addEventListener("pointerdown", (event) => (onBackdrop = event.target === dialog));
    dialog.addEventListener("click", (event) => {
      const dismissed = event.target.closest("[data-close]") || (onBackdrop && event.target === dialog);
      if (dismissed || dialog.id === "lightbox") dialog.close();
    });
  }
  mountEditor(element.querySelector("#editor"));
  mountCapture(element.querySelector("#capture"));
}
