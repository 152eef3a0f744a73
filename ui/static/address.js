// With --public-url, Gradio sends every request there, so the page cannot work anywhere else. It says where to go.

import { t } from "./language.js";

const home = new URL(`${window.gradio_config.root}/`);

if (home.origin !== location.origin) {
  home.search = location.search;
  const link = Object.assign(document.createElement("a"), { href: home, textContent: home.origin + home.pathname });
  link.style.textDecoration = "underline";
  const note = Object.assign(document.createElement("p"), { role: "alert" });
  note.style.cssText = "margin: 20vh 1em; color: var(--body-text-color); font: 18px system-ui; text-align: center";
  note.append(t("This peekchat works only at its public address:"), " ", link);
  document.body.replaceChildren(note);
  link.focus();
}
