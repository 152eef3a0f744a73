// Live's list of frames and their answers, each with its Keep button.

import { rescueFocus } from "./focus.js";
import { t } from "./language.js";
import { show } from "./server.js";
import { create } from "./state.js";

const MAX_MOMENTS = 4;

export class Moments {
  #list;
  #complain;
  /** Whether the user is choosing a row, with the pointer or the keyboard. */
  #isHeld = false;
  #expiryTimer;

  constructor(list, complain) {
    this.#list = list;
    this.#complain = complain;
    const hold = () => {
      this.#isHeld = true;
    };
    const release = () => {
      this.#isHeld = false;
    };
    list.addEventListener("pointerdown", hold);
    list.addEventListener("pointermove", ({ movementX, movementY }) => {
      if (movementX || movementY) hold(); // a browser also reports a move when a row comes under a resting pointer
    });
    list.addEventListener("pointerenter", hold);
    list.addEventListener("focusin", hold);
    for (const kind of ["pointerleave", "focusout", "click"]) list.addEventListener(kind, release);
  }

  /** Whether the list must stay as it is, so that no row moves from under the pointer. */
  get isHeld() {
    return this.#isHeld;
  }

  /** Lists a frame, and returns the paragraph for its answer. `answered` resolves when that has ended. */
  add(id, frame, answered) {
    const keep = create("button", { type: "button", className: "plain" }, t("Keep"));
    keep.dataset.once = "";
    keep.onclick = () => this.#keep(keep, id, answered);
    const paragraph = create("p", { dir: "auto" });
    this.#list.prepend(create("li", {}, create("img", { src: frame, alt: t("The frame") }), paragraph, keep));
    for (const old of [...this.#list.children].slice(MAX_MOMENTS)) old.remove();
    rescueFocus();
    return paragraph;
  }

  /** Notes that the server holds the moments for this long from now. */
  expireAfter(seconds) {
    clearTimeout(this.#expiryTimer);
    this.#expiryTimer = setTimeout(() => {
      for (const button of this.#list.querySelectorAll("button:not([aria-disabled])")) label(button, t("Expired"));
    }, seconds * 1000);
  }

  async #keep(button, id, answered) {
    if (button.ariaDisabled) return;
    label(button, t("Keeping…"));
    try {
      await answered;
      await show("live-keep", { message: id });
      label(button, t("Kept in the chat"));
    } catch (error) {
      label(button, error.status === 404 ? t("Expired") : t("Keep"));
      this.#complain(error.message);
    }
  }
}

/** Labels a Keep button. It is not `disabled`, as it would then lose the focus. */
function label(button, text) {
  button.textContent = text;
  button.ariaDisabled = text === t("Keep") ? null : "true";
}
