// The setting that overrules the browser's language. The server reads it from a cookie; see ui/language/choice.py.

import { language } from "./language.js";
import { saveDrafts } from "./places.js";
import { root } from "./server.js";
import { on } from "./state.js";

const YEAR_SECONDS = 365 * 24 * 3600;
const JUST_CHANGED = "peekchat-language-changed";

async function changeTo(tag) {
  // Only a partitioned cookie comes back from inside another site's frame.
  const site = location.protocol === "https:" ? "SameSite=None; Secure; Partitioned" : "SameSite=Lax";
  const path = new URL("../../", root).pathname;
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API exists only over HTTPS and on localhost
  document.cookie = `peekchat_language=${tag}; Path=${path}; Max-Age=${YEAR_SECONDS}; ${site}`;
  await saveDrafts();
  history.replaceState(JUST_CHANGED, "");
  location.reload();
}

/** Whether the page was reloaded for a new language. It is read before anything replaces the entry's state. */
let hasJustChanged = history.state === JUST_CHANGED;

/** `reveal` opens the settings, so that the arrow keys can go on through the list after a change. */
export function mountLanguageChoice(select, reveal) {
  document.documentElement.lang = language;
  select.onchange = () => changeTo(select.value);
  on("opened", () => {
    if (!hasJustChanged) return;
    hasJustChanged = false;
    reveal();
    select.focus();
  });
}
