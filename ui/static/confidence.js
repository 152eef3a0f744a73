// The switch under a reply that marks its words by how sure the model was. ui/confidence.py renders them.

import { openAlternatives } from "./alternatives.js";
import { lastingStore } from "./browser_storage.js";
import { t } from "./language.js";
import { call } from "./server.js";
import { emit, on, state } from "./state.js";

const PREFERENCE = "shows confidence";
const ARROWS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

/** The replies whose switch is on, by id, each with its `html` and `tokens`. Null while those are on their way. */
const switchedOn = new Map();

/** Returns the first element of each doubtful token. A token that holds several words has several. */
function doubtfulIn(message) {
  const spans = [...message.querySelectorAll(".token:not(.doubt-0)")];
  return spans.filter((span, at) => span.dataset.token !== spans[at - 1]?.dataset.token);
}

/** Makes the doubtful words buttons. Tab stops at one of them, and the arrow keys lead to the others. */
function makeButtons(message, tokens) {
  for (const [at, span] of doubtfulIn(message).entries()) {
    const percent = Math.floor(tokens[span.dataset.token].probability * 100);
    span.role = "button";
    span.tabIndex = at ? -1 : 0;
    span.ariaLabel = t("{word}, {percent}% sure", { word: span.textContent, percent });
  }
}

/** Brings a reply into line with its switch. An update of the reply has emptied the marked text. */
function paint(message) {
  const marked = switchedOn.get(message.dataset.id);
  const area = message.querySelector(".confidence");
  message.querySelector("[data-act=confidence]")?.setAttribute("aria-pressed", marked !== undefined);
  if (!marked) {
    area.replaceChildren();
  } else if (!area.childElementCount) {
    area.innerHTML = marked.html;
    makeButtons(message, marked.tokens);
  }
}

async function switchOn(message) {
  const { id } = message.dataset;
  switchedOn.set(id, null);
  paint(message);
  try {
    const marked = await call("confidence", { message: id });
    if (switchedOn.has(id)) switchedOn.set(id, marked);
  } catch (error) {
    switchedOn.delete(id);
    throw error;
  } finally {
    paint(message);
  }
}

/** Turns a reply's switch. Later replies start as it is left. */
export async function toggleConfidence(_button, message) {
  state.showsConfidence = !switchedOn.delete(message.dataset.id);
  lastingStore.set(PREFERENCE, state.showsConfidence);
  if (state.showsConfidence) await switchOn(message);
  else paint(message);
}

function open(span) {
  const message = span.closest(".message");
  openAlternatives(span, switchedOn.get(message.dataset.id).tokens, doubtfulIn(message));
}

export function checkLeastSure(_button, message) {
  const { tokens } = switchedOn.get(message.dataset.id);
  const probability = (span) => tokens[span.dataset.token].probability;
  const [least] = [...message.querySelectorAll(".token")].sort((one, other) => probability(one) - probability(other));
  if (least) open(least);
}

function onKey(event) {
  const span = event.target;
  if (!span.matches(".token")) return;
  if (event.key === "Enter" || event.key === " ") {
    event.preventDefault();
    open(span);
  } else if (event.key in ARROWS) {
    event.preventDefault();
    const all = doubtfulIn(span.closest(".message"));
    all[all.indexOf(span) + ARROWS[event.key]]?.focus();
  }
}

export function mountConfidence(log) {
  log.addEventListener("keydown", onKey);
  log.addEventListener("click", ({ target }) => {
    if (target.matches(".token") && getSelection().isCollapsed) open(target);
  });
  on("opened", ({ changed }) => {
    if (changed) switchedOn.clear();
    state.showsConfidence = lastingStore.get(PREFERENCE) ?? state.showsConfidence;
    for (const id of switchedOn.keys()) {
      const message = log.querySelector(`[data-id="${id}"]`);
      if (message) paint(message);
    }
    const last = log.querySelector(`[data-id="${state.leaf}"]:has([data-act=confidence])`);
    if (state.showsConfidence && last && !switchedOn.has(state.leaf))
      switchOn(last).catch((error) => emit("problem", error.message));
  });
}
