// The dialog that lists what else the model might have written in a word's place, and branches from one.

import { focusView } from "./focus.js";
import { formatNumber, t } from "./language.js";
import { show } from "./server.js";
import { create, guarded } from "./state.js";

const CONTEXT_LENGTH = 14;
const GAP_PX = 8;

/** Writes a probability in whole percent, and never as a certainty that it is not. */
function percent(probability) {
  if (probability < 0.01) return `<${formatNumber(1)}%`;
  return `${formatNumber(Math.floor(probability * 100 + 1e-6))}%`;
}

/** Returns the end of the line before a token. It shows whether an alternative starts a new word. */
function contextOf(tokens, index) {
  const before = tokens.slice(Math.max(index - CONTEXT_LENGTH, 0), index).map(({ text }) => text);
  const line = [...before.join("").split("\n").at(-1)];
  if (line.length <= CONTEXT_LENGTH) return line.join("");
  const end = line.slice(-CONTEXT_LENGTH - 1).join("");
  return `…${end.replace(/^\S* (?=\S)|^./u, "")}`; // from the start of a word, where the script has words
}

function rowOf(tag, context, { text, probability }, verb) {
  const [, space, word] = (text.trim() ? text : text.replaceAll(" ", "␣")).replaceAll("\n", "↵").match(/^( *)(.*)/s);
  const words = create("span", { className: "words", dir: "auto" }, context + space, create("b", {}, word));
  if (!text.trim()) words.append(" ", text.includes("\n") ? t("(a new line)") : t("(a space)"));
  const row = create(tag, {}, words, create("span", {}, percent(probability)), create("small", {}, verb));
  row.style.setProperty("--share", probability);
  return row;
}

/** Puts the dialog under a word, or else above it. */
function placeBeside(dialog, span) {
  span.scrollIntoView({ block: "nearest" });
  const word = span.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = dialog;
  const fitsBelow = word.bottom + height + 2 * GAP_PX <= innerHeight;
  const top = fitsBelow ? word.bottom + GAP_PX : word.top - height - GAP_PX;
  dialog.style.top = `${Math.max(top, GAP_PX)}px`;
  dialog.style.left = `${Math.max(Math.min(word.left - width / 3, innerWidth - width - GAP_PX), GAP_PX)}px`;
}

/** Opens the dialog on a token's element. `tokens` are its reply's, and `doubtful` the elements to step through. */
export function openAlternatives(span, tokens, doubtful) {
  const dialog = document.querySelector("#alternatives");
  const message = span.closest(".message").dataset.id;
  const token = Number(span.dataset.token);
  const { alternatives } = tokens[token];
  const context = contextOf(tokens, token);

  async function branch(alternative) {
    await show("branch", { message, token, alternative });
    dialog.close();
    focusView();
  }

  const others = alternatives.map((alternative, at) => {
    const button = rowOf("button", context, alternative, t("Continue from this"));
    button.dataset.once = "";
    return Object.assign(button, { type: "button", onclick: () => guarded(dialog, () => branch(at)) });
  });
  const rows = [rowOf("div", context, tokens[token], t("As written")), ...others];
  dialog.querySelector("ul").replaceChildren(...rows.map((row) => create("li", {}, row)));
  dialog.querySelector(".hint").textContent = others.length
    ? t("Press one to write the reply again from there. This version is kept.")
    : t("No other word was likely here.");
  dialog.querySelector(".problem").hidden = true;

  const neighbours = {
    [-1]: doubtful.findLast((other) => other.dataset.token < token),
    1: doubtful.find((other) => other.dataset.token > token),
  };
  for (const button of dialog.querySelectorAll("[data-step]")) {
    const neighbour = neighbours[button.dataset.step];
    button.ariaDisabled = !neighbour; // a disabled button would lose the focus
    button.onclick = () => {
      if (neighbour) openAlternatives(neighbour, tokens, doubtful);
    };
  }

  document.querySelector(".token.current")?.classList.remove("current");
  span.classList.add("current");
  dialog.onclose = () => {
    span.classList.remove("current");
    if (span.role && span.isConnected) span.focus();
  };
  if (!dialog.open) dialog.showModal();
  placeBeside(dialog, span);
}
