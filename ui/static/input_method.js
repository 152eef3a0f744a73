// Keeps from the page the keys that an input method has taken: the Enter that confirms a word, or the Escape that drops it.

/** The key code of such a key. Safari ends the composition before the key goes down, and so reports nothing else. */
const TAKEN_KEY = 229;

/** Stops such a key before any handler hears of it, so that none has to check. */
function holdBack(event) {
  if (!event.isComposing && event.keyCode !== TAKEN_KEY) return;
  event.stopImmediatePropagation();
  // Once the composition has ended, the browser would itself submit a form, close a dialog or break the line.
  if (!event.isComposing && ["Enter", "Escape"].includes(event.key)) event.preventDefault();
}

window.addEventListener("keydown", holdBack, { capture: true });
