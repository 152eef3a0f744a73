// Shows the conversation, and follows the reply that is being written.

import { actions } from "./actions.js";
import { mountBranches } from "./branches.js";
import { mountConfidence } from "./confidence.js";
import { language, t } from "./language.js";
import { morph, parse, typeset } from "./morph.js";
import { withProgress } from "./progress.js";
import { plainText } from "./reply_text.js";
import { arrived, refresh, show } from "./server.js";
import { attempt, create, emit, on, state } from "./state.js";
import { GrowingReply } from "./streaming.js";

const NEAR_THE_END_PX = 24;
const QUIET_MS = 4000;

/** Keeps the end in view as the content grows, until the reader scrolls up. Returns a way to go back there. */
function stickToEnd(scroller, content, button) {
  let isStuck = true;
  let lastTop = 0;

  function toEnd() {
    isStuck = true;
    button.hidden = true;
    scroller.scrollTop = content.childElementCount ? scroller.scrollHeight : 0;
    lastTop = scroller.scrollTop;
  }

  function notePosition() {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END_PX;
    isStuck = isAtEnd || (isStuck && scroller.scrollTop >= lastTop);
    button.hidden = isStuck || !content.childElementCount;
    lastTop = scroller.scrollTop;
  }

  scroller.addEventListener("scroll", notePosition);
  const sizes = new ResizeObserver(() => {
    notePosition();
    if (isStuck) toEnd();
  });
  sizes.observe(content);
  sizes.observe(scroller);
  button.onclick = toEnd;
  return toEnd;
}

/** Refreshes the conversation, and puts a failure above the composer. */
async function refreshOrComplain() {
  try {
    await refresh();
  } catch (error) {
    if (error.status === 404) {
      await show("open", { conversation: null, carries: true });
      emit("problem", t("That conversation has been deleted. Anything that you were writing is now in a new chat."));
    } else {
      emit("problem", error.status ? error.message : t("The server cannot be reached. Trying again…"));
    }
  }
}

/** Opens the conversation that the address names, or else the last one opened. If that fails, it starts a new one. */
async function followAddress() {
  const { chat, copy, at } = Object.fromEntries(new URL(location.href).searchParams);
  const conversation = chat === "new" ? null : (chat ?? null);
  try {
    if (copy) await show("copy", { text: copy });
    else await show("open", { conversation, message: at, latest: !chat, chosen: Boolean(chat) });
  } catch (error) {
    await attempt(() => show("open", { conversation: null }));
    emit("problem", error.message);
  }
}

/** Says how a reply has ended, and what it holds. A failed one has an alert of its own. */
function endingOf(reply) {
  const status = reply?.dataset.status;
  if (!status || status === "running" || status === "failed") return "";
  const text = plainText(reply.querySelector(".body"));
  return status === "stop"
    ? t("The reply has finished. {text}", { text })
    : t("The reply has stopped before its end. {text}", { text });
}

function onClick({ target }) {
  const button = target.closest("[data-act]");
  if (button) attempt(() => actions[button.dataset.act](button, button.closest(".message")));
  const example = target.closest("[data-example]");
  if (example) emit("example", JSON.parse(example.dataset[state.model?.english_only ? "inEnglish" : "example"]));
}

/** Says how the making of a playback copy is going, from when Play is pressed until the player has an answer. */
function onPlay({ target: player }) {
  if (player.readyState !== HTMLMediaElement.HAVE_NOTHING) return;
  const answered = new Promise((resolve) => {
    for (const kind of ["loadedmetadata", "error", "pause"]) player.addEventListener(kind, resolve, { once: true });
  });
  withProgress("playback", answered, (text) => emit("news", text));
}

export function mount({ element, trigger, onValue }) {
  const find = (selector) => element.querySelector(selector);
  const log = find("#transcript");
  const toEnd = stickToEnd(find("#scroller"), log, find("#to-end"));
  /** The messages on show by id, each with its node and the HTML that the node was last given. */
  const shown = new Map();
  /** Marks the updates that are wanted. Those of an earlier request to follow may still arrive. */
  let ticket = 0;
  let growing = new GrowingReply();
  let heardAt = 0;
  /** The id of the reply that is being followed. A comparison that fails does not stay the last on its branch. */
  let followed = "";
  /** The id of the last reply whose plan has been fetched, for the captions of its question's files. */
  let plannedReply = null;

  /** Makes or updates a message's node, and returns it. */
  function put({ id, html }) {
    const old = shown.get(id);
    if (old?.html === html) return old.node;
    const node = old?.node ?? parse(html);
    if (old) morph(node, parse(html));
    shown.set(id, { node, html });
    typeset([node]);
    return node;
  }

  /** Shows these messages and no others. A node that is in its place is not moved, as that would stop its video. */
  function putAll(messages) {
    const nodes = messages.map(put);
    const wanted = new Set(nodes);
    for (const [id, { node }] of shown) {
      if (wanted.has(node)) continue;
      shown.delete(id);
      node.remove();
    }
    for (const [at, node] of nodes.entries()) {
      if (log.children[at] !== node) log.insertBefore(node, log.children[at] ?? null);
    }
  }

  /** Asks for the running reply's updates. The first one brings all that has been written so far. */
  function follow() {
    ticket += 1;
    followed = state.leaf;
    growing = new GrowingReply();
    heardAt = Date.now();
    if (state.running) trigger("follow", { conversation: state.conversation, ticket });
  }

  function applyUpdate(update) {
    if (!growing.accepts(update)) {
      follow();
      return;
    }
    growing.apply(put({ id: update.id, html: update.frame }), update);
    if (update.planned && plannedReply !== update.id) {
      plannedReply = update.id;
      refreshOrComplain();
    }
  }

  on("opened", ({ messages, running, changed, by }) => {
    putAll(messages);
    find("#welcome").hidden = messages.length > 0;
    if (changed || (running && by !== "open")) toEnd();
    follow();
  });

  onValue(async (update) => {
    if (update.ticket !== ticket) return;
    heardAt = Date.now();
    if (update.done) {
      ticket += 1;
      const ended = followed;
      await refreshOrComplain();
      emit("spoken", endingOf(shown.get(ended)?.node));
    } else if (shown.has(update.id)) {
      applyUpdate(update);
    }
  });

  // A dropped connection ends Gradio's stream without a word. Opening again picks the reply up.
  setInterval(() => {
    if (state.running && Date.now() - heardAt > QUIET_MS) refreshOrComplain();
  }, QUIET_MS);

  on("uploaded", () => {
    if (log.querySelector("[data-missing]")) refreshOrComplain(); // the upload may have brought that file back
  });
  on("gone", async (conversation) => {
    await arrived();
    if (conversation === state.conversation) refreshOrComplain();
  });
  on("reveal", (id) => {
    requestAnimationFrame(() => {
      const node = shown.get(id)?.node;
      node?.scrollIntoView({ block: "center" });
      node?.classList.add("revealed");
    });
  });
  on("model", ({ english_only: isEnglishOnly }) => {
    find("#english-only").hidden = !isEnglishOnly || language === "en";
  });
  on("spoken", (text) => {
    find("#spoken").replaceChildren(create("span", {}, text)); // a new node, so that the same words are said again
  });

  mountConfidence(log);
  mountBranches(log, find("#aside"));
  log.addEventListener("play", onPlay, true);
  document.addEventListener("click", onClick);
  window.addEventListener("popstate", followAddress);
  followAddress();
}
