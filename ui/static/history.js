// The list of conversations, a page at a time, and what is under it.

import { closeCoveringDrawers, setView } from "./header.js";
import { language, t, tn } from "./language.js";
import { manage } from "./manage.js";
import { withProgress } from "./progress.js";
import { call, preview, show, upload } from "./server.js";
import { attempt, create, emit, on, PAGE_NAME, showText, state } from "./state.js";

const DAY_MS = 86_400_000;
const SEARCH_DELAY_MS = 150;
const PAGE = 50;

const midnightOf = (date) => new Date(date).setHours(0, 0, 0, 0);

/** Returns the heading that an entry is listed under. */
function periodOf({ pinned, updated }, isSearching) {
  if (pinned && !isSearching) return t("Pinned");
  const date = new Date(updated * 1000);
  const daysAgo = Math.round((midnightOf(new Date()) - midnightOf(date)) / DAY_MS);
  if (daysAgo < 1) return t("Today");
  if (daysAgo < 2) return t("Yesterday");
  if (daysAgo < 8) return t("Previous 7 days");
  return date.toLocaleDateString(language, { month: "long", year: "numeric" });
}

/** Says when the conversation will be deleted, if it will be. `lifetime` is in hours. */
function lifetimeNote({ expires, lifetime, rated }) {
  if (expires && expires * 1000 < Date.now()) {
    if (rated) return t("This conversation has expired. What you rated is kept until you take it back.");
    return t("This conversation has expired. It is about to be deleted.");
  }
  if (expires) {
    const when = new Date(expires * 1000).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" });
    if (!rated) return t("This conversation will be deleted on {when}, unless you add to it.", { when });
    return t("This conversation will be deleted on {when}, unless you add to it. What you rated is kept.", { when });
  }
  if (!lifetime) return "";
  const isWholeDays = lifetime > 24 && lifetime % 24 === 0;
  const span = isWholeDays
    ? tn("{count} day", "{count} days", lifetime / 24)
    : tn("{count} hour", "{count} hours", lifetime);
  return t("New conversations are deleted {span} after their last message.", { span });
}

function showTitle(title) {
  document.title = title ? `${title} · ${PAGE_NAME}` : PAGE_NAME;
}

function revealChat() {
  setView("chat");
  closeCoveringDrawers();
}

/** Opens a conversation, at the message that a search found if there is one. */
async function openEntry({ id, message }) {
  await show("open", { conversation: id, message: message ?? "", chosen: true });
  revealChat();
  if (message) emit("reveal", message);
}

export function mount({ element }) {
  const find = (selector) => element.querySelector(selector);
  const list = find("#history");
  const search = find("#search");
  const older = find("#older");
  const picker = find("input[type=file]");
  const [moreButton, blankCover] = find("template").content.children;
  /** Counts the pages asked for, so that a slow one never replaces a later one. */
  let pagesAsked = 0;
  let entries = [];
  /** What the entries were searched for. */
  let listedText = "";
  let searchTimer;

  const rows = () => [...list.querySelectorAll("[data-id]")];

  function rowFor(entry) {
    const { id, title, cover, snippet } = entry;
    const picture = cover
      ? create("img", { src: preview({ id: cover }, { side: 96 }), alt: "", loading: "lazy" })
      : blankCover.cloneNode(true);
    const words = create("span", { dir: "auto" }, create("b", {}, title));
    if (snippet) words.append(create("small", {}, snippet));
    const link = create("a", { href: `?chat=${id}`, title }, picture, words);
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      attempt(() => openEntry(entry));
    };
    const more = moreButton.cloneNode(true);
    more.ariaLabel = t("More for {title}", { title });
    more.onclick = () => attempt(() => manageRow(id));
    const row = create("li", {}, link, more);
    row.dataset.id = id;
    return row;
  }

  /** Lists `added` after `kept`, the entries whose rows stay. Each period gets a heading, and the focus is kept. */
  function putRows(kept, added, isSearching) {
    const focused = document.activeElement;
    const focusedAt = rows().findIndex((row) => row.contains(focused));
    const focusedId = rows()[focusedAt]?.dataset.id;
    if (!kept.length) list.replaceChildren();
    let lastPeriod = kept.length ? periodOf(kept.at(-1), isSearching) : null;
    for (const entry of added) {
      const period = periodOf(entry, isSearching);
      if (period !== lastPeriod) list.append(create("li", { className: "period" }, period));
      list.append(rowFor(entry));
      lastPeriod = period;
    }
    if (focusedId) focusRow(focusedId, focusedAt, focused.tagName);
    else if (focused === older) rows()[kept.length]?.firstChild.focus();
  }

  /** Focuses a row's link or button. If that row has gone, the one now at its place takes the focus. */
  function focusRow(id, place, tagName = "a") {
    const same = rows().find((row) => row.dataset.id === id);
    const neighbour = rows()[place] ?? rows().at(-1);
    (same?.querySelector(tagName) ?? neighbour?.firstChild ?? search).focus();
  }

  /** Opens a row's dialog. Rows are redrawn while it is open, so the browser cannot give the focus back by itself. */
  async function manageRow(id) {
    const place = rows().findIndex((row) => row.dataset.id === id);
    await manage(id);
    document.querySelector("#manage").addEventListener("close", () => focusRow(id, place, "button"), { once: true });
  }

  /** Moves the focus through the search box and the rows with the arrow keys, Home and End. */
  function moveFocus(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const all = rows();
    const at = all.findIndex((row) => row.contains(event.target));
    const moves = at < 0 ? { ArrowDown: 0 } : { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 };
    const to = moves[event.key];
    if (to === undefined) return;
    event.preventDefault();
    if (to < 0) search.focus();
    else all[to]?.querySelector(at < 0 ? "a" : event.target.tagName).focus();
  }

  function markCurrent() {
    for (const row of rows()) {
      row.firstChild.ariaCurrent = row.dataset.id === state.conversation ? "page" : null;
    }
  }

  /** Lists what the search box asks for, as far down as it is listed already, or with `append` one page more. */
  async function load({ append = false } = {}) {
    pagesAsked += 1;
    const number = pagesAsked;
    const text = search.value.trim();
    const listed = text === listedText ? entries.length : 0;
    const range = append ? { index: listed, count: PAGE } : { index: 0, count: Math.max(listed, PAGE) };
    const page = await call("history", { text, ...range }).catch(() => null);
    if (!page || number !== pagesAsked) return;
    const kept = range.index ? entries : [];
    const next = [...kept, ...page.entries];
    if (JSON.stringify(next) !== JSON.stringify(entries)) putRows(kept, page.entries, Boolean(text));
    entries = next;
    listedText = text;
    older.hidden = !page.more;
    const whyEmpty = text ? t("Nothing matches.") : t("Your conversations will be listed here.");
    find(".none").textContent = entries.length ? "" : whyEmpty;
    markCurrent();
  }

  async function importArchive() {
    const [file] = picker.files;
    picker.value = "";
    revealChat();
    const tell = (text) => emit("news", text);
    const sending = (share) => t("Sending {name}: {percent}%", { name: file.name, percent: Math.round(share * 100) });
    const importing = upload(file, (share) => tell(sending(share)), "import");
    const imported = await withProgress("import", importing, tell);
    const { added, already_here: alreadyHere, with_other_system: overruled } = imported;
    if (added.length) await show("open", { conversation: added.at(-1), chosen: true });
    const news = [
      tn("Imported {count} conversation.", "Imported {count} conversations.", added.length),
      alreadyHere && tn("{count} already here.", "{count} already here.", alreadyHere),
      overruled &&
        tn(
          "{count} had another system prompt; new replies use this server's locked one.",
          "{count} had another system prompt; new replies use this server's locked one.",
          overruled,
        ),
    ];
    emit("news", news.filter(Boolean).join(" "));
    await load();
  }

  search.oninput = () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(load, SEARCH_DELAY_MS);
  };
  search.addEventListener("keydown", moveFocus);
  list.addEventListener("keydown", moveFocus);
  older.onclick = () => load({ append: true });
  const endOfList = new IntersectionObserver(([{ isIntersecting }]) => {
    if (isIntersecting) older.click();
  });
  endOfList.observe(older);
  on("history", () => load());
  on("opened", (opened) => {
    if (opened.by === "open" && entries.length) markCurrent();
    else load();
    showText(find("#lifetime"), lifetimeNote(opened));
    find("form").hidden = !opened.user;
    find("form span").textContent = opened.user;
    showTitle(opened.title);
  });
  on("renamed", ({ conversation, title }) => {
    if (conversation === state.conversation) showTitle(title);
  });
  document.addEventListener("visibilitychange", () => {
    const isScrolled = list.parentNode.scrollTop !== 0;
    if (!document.hidden && !isScrolled) load();
  });

  find("#export-all").onclick = () => attempt(() => manage(null));
  find("#import").onclick = () => picker.click();
  picker.onchange = () => attempt(importArchive);
}
