// A model cannot open a link, so the page offers to attach the file behind it. Nothing is fetched before the user asks.

import { storedChip } from "./chips.js";
import { asParts } from "./draft.js";
import { focusView } from "./focus.js";
import { t } from "./language.js";
import { withProgress } from "./progress.js";
import { call, show } from "./server.js";
import { attempt, create, emit, isText, on, state } from "./state.js";

const QUIET_MS = 250;

/** Has the server fetch a link's file, and resolves to its measurements. `tell` is given a line of progress. */
const fetchLink = (url, tell, signal) => withProgress("link", call("link-fetch", { url }, signal), tell);

function offerFor({ url, name, can_be_fetched: canBeFetched }, draft) {
  const words = create("span", { dir: "auto" });
  const button = create("button", { type: "button", className: "link", hidden: !canBeFetched });
  let fetching = null;

  function paint(progress = "") {
    const idle = canBeFetched
      ? t("The model cannot open links.")
      : t("The model cannot open links. Download {name}, and attach it.", { name });
    words.textContent = fetching ? progress || t("Fetching {name}", { name }) : idle;
    button.textContent = fetching ? t("Cancel") : t("Attach {name}", { name });
  }

  async function attach() {
    fetching = new AbortController();
    paint();
    try {
      const file = await fetchLink(url, paint, fetching.signal);
      draft.replace(url, storedChip({ file, view: {} }));
    } catch (error) {
      if (error.name !== "AbortError") throw error;
    } finally {
      fetching = null;
      paint();
    }
  }

  button.onclick = () => {
    if (fetching) fetching.abort();
    else attempt(attach);
  };
  paint();
  return { row: create("p", {}, words, button), cancel: () => fetching?.abort() };
}

/** Shows an offer above the draft for each of its first few links. */
export function mountLinks(element, draft) {
  /** The offers on show, by link. */
  let offers = new Map();
  let looked = "";
  let timer;

  function offer(links) {
    const kept = new Map(links.map((link) => [link.url, offers.get(link.url) ?? offerFor(link, draft)]));
    for (const [url, { cancel }] of offers) if (!kept.has(url)) cancel();
    offers = kept;
    element.replaceChildren(...[...offers.values()].map(({ row }) => row));
  }

  async function look(text) {
    const links = await call("links", { text }).catch(() => []);
    if (text === looked) offer(links);
  }

  on("draft", () => {
    const words = draft.pieces.filter(isText).join(" ");
    const text = (words.match(/https?:\/\/\S+/gi) ?? []).join(" ");
    if (text === looked) return;
    looked = text;
    clearTimeout(timer);
    if (text) timer = setTimeout(() => look(text), QUIET_MS);
    else offer([]);
  });
}

/** Asks a question again, with a file in place of its link. */
export async function attachLink(button, question) {
  const { conversation } = state;
  const url = button.value;
  const message = question.dataset.id;
  button.disabled = true;
  try {
    const file = await fetchLink(url, (text) => emit("news", text));
    if (conversation !== state.conversation) return;
    const pieces = await call("source", { message });
    const at = pieces.findIndex((piece) => isText(piece) && piece.includes(url));
    const [before, ...after] = pieces[at].split(url);
    const parts = asParts(pieces.toSpliced(at, 1, before, { file, view: {} }, after.join(url)).filter(Boolean));
    await show("edit", { message, parts });
    focusView();
  } finally {
    button.disabled = false;
  }
}
