// Keeps the focus somewhere useful, and a double click from pressing the button that takes the first one's place.

import { state } from "./state.js";

const FIELDS = { chat: "#composer", batch: "#batch-prompt", live: "#live-question" };
/** Buttons that give way to another as soon as they are pressed. */
const PRESSED_ONCE = ".solid, #send, #stop, [data-act=retry], [data-act=continue], [data-act$=-detail], [data-once]";

let lastFocused = null;

const canHoldFocus = (element) => element.isConnected && !element.disabled && element.getClientRects().length > 0;

/** Focuses the view's own field. On a touch screen that would raise the keyboard, so its scrolling area takes it. */
export function focusView() {
  const area = state.view === "chat" ? "#scroller" : `#${state.view}`;
  const field = document.querySelector(matchMedia("(pointer: coarse)").matches ? area : FIELDS[state.view]);
  field.dispatchEvent(new Event("take-focus"));
  field.focus({ preventScroll: true });
}

/** If what had the focus has gone, moves it to the first usable one of `preferred`, or else to the view's field. */
export function rescueFocus(...preferred) {
  const { activeElement } = document;
  const isLost = activeElement === document.body || !canHoldFocus(activeElement);
  if (!isLost || !lastFocused || canHoldFocus(lastFocused) || document.querySelector("dialog[open]")) return;
  const next = preferred.find((element) => element && canHoldFocus(element));
  if (next) next.focus();
  else focusView();
}

function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest(PRESSED_ONCE)) return;
  event.preventDefault();
  event.stopPropagation();
}

export function mountFocus() {
  document.addEventListener("focusin", ({ target }) => {
    lastFocused = target;
  });
  document.addEventListener("close", () => rescueFocus(), true);
  // The press would also move the focus there.
  for (const kind of ["mousedown", "click"]) document.addEventListener(kind, ignoreSecondClick, true);
}
