// The menu that the model's name opens. ui/calls/models.py renders its rows. A download goes on when it is closed.

import { confirmed } from "./dialogs.js";
import { formatNumber, t } from "./language.js";
import { morph, parse } from "./morph.js";
import { call } from "./server.js";
import { pickModel, settings } from "./settings.js";
import { emit, guarded, on, showText, state } from "./state.js";

const POLL_MS = 600;

let dialog;
/** The words whose results are on show. With none, all models are. */
let search = "";
/** How far each download had come at the last look, by model. */
let downloads = {};
let pollTimer;
let looks = 0;

const find = (selector) => dialog.querySelector(selector);
const shortName = (model) => model.split("/").at(-1);
const rowsOnShow = () => new Map([...dialog.querySelectorAll("li")].map((row) => [row.dataset.model, row]));

function layOut(rows) {
  for (const section of dialog.querySelectorAll("[data-section]")) {
    const own = rows.filter((row) => row.section === section.dataset.section);
    section.querySelector("ul").replaceChildren(...own.map((row) => parse(row.html)));
    section.hidden = search ? section.dataset.section !== "found" : !own.length;
  }
  showText(find("[data-status]"), rows.length ? "" : t("No model that sees has those words in its name."));
}

/** Updates each row where it stands, so that no button moves from under the pointer. */
function update(rows) {
  const fresh = new Map(rows.map((row) => [row.model, row.html]));
  const focused = document.activeElement.closest("#models li");
  for (const [model, row] of rowsOnShow()) {
    if (fresh.has(model)) morph(row, parse(fresh.get(model)));
    else row.remove();
  }
  if (focused && !dialog.contains(document.activeElement)) {
    ((focused.isConnected && focused.querySelector("button")) || find("[data-close]")).focus();
  }
}

/** Shows the downloads in the header, and tells of each that has ended. */
function noteDownloads({ downloads: now, ready, failed }) {
  for (const model of Object.keys(downloads).filter((one) => !(one in now) && one !== settings().model)) {
    const name = shortName(model);
    let text = "";
    if (ready.includes(model)) text = t("{name} is downloaded. Choose it in the model menu.", { name });
    if (failed.includes(model)) text = t("{name} could not be downloaded. The model menu says why.", { name });
    if (!dialog.open) emit("news", text);
    else if (ready.includes(model)) find("[data-spoken]").textContent = t("{name} is downloaded.", { name });
  }
  downloads = now;
  const shares = Object.values(now);
  const percent = formatNumber(Math.floor((100 * shares.reduce((sum, share) => sum + share, 0)) / shares.length));
  const isShown = shares.length > 0 && !state.model?.loading;
  showText(document.querySelector("#downloading"), isShown ? t("Downloading {percent}%", { percent }) : "");
}

/** Fetches the rows, and gives them to `paint`. It goes on looking for as long as anything is being downloaded. */
async function look(paint = update) {
  clearTimeout(pollTimer);
  looks += 1;
  const mine = looks;
  try {
    const menu = await call("models", { current: settings().model, search });
    if (mine !== looks) return;
    paint(menu.rows);
    find("[data-disk]").innerHTML = menu.disk;
    find("[data-disk]").hidden = !menu.disk;
    noteDownloads(menu);
  } finally {
    const isBusy = Object.keys(downloads).length > 0 || (dialog.open && state.model?.loading);
    if (mine === looks && isBusy) pollTimer = setTimeout(() => look().catch(() => {}), POLL_MS);
  }
}

/** Shows the results for some words, or with none all models. A search that fails leaves the list as it was. */
function list(words) {
  const before = search;
  search = words;
  showText(find("[data-status]"), words ? t("Searching…") : t("Looking at what is here…"));
  return guarded(dialog, async () => {
    try {
      await look(layOut);
    } catch (error) {
      search = before;
      showText(find("[data-status]"), "");
      throw error;
    }
  });
}

function use(model) {
  dialog.close();
  emit("news", "");
  pickModel(model);
}

/** Deletes a model. If it was in use, another that needs no download takes its place. */
async function remove(model, question) {
  if (!(await confirmed(question, t("Delete")))) return;
  await call("model-delete", { model });
  const [other] = model === settings().model ? (await call("models")).ready : [];
  if (other) pickModel(other);
  else emit("model-deleted", model);
  await look(layOut);
  find("[data-close]").focus();
  find("[data-spoken]").textContent = t("{name} is deleted.", { name: shortName(model) });
}

function onPress({ target }) {
  const button = target.closest("li button");
  if (!button) return;
  const { model } = button.closest("li").dataset;
  if (button.value === "use") {
    use(model);
    return;
  }
  guarded(dialog, async () => {
    if (button.value === "delete") return remove(model, button.dataset.question);
    await call(`model-${button.value}`, { model });
    await look();
  }).then(() => find("[data-failure]").scrollIntoView({ block: "nearest" }));
}

export function openModelMenu() {
  for (const form of dialog.querySelectorAll("[data-private]")) form.hidden = state.hosted;
  for (const section of dialog.querySelectorAll("[data-section]")) section.hidden = true;
  find("[data-search]").reset();
  dialog.showModal();
  list("");
}

export function mountModelMenu(element) {
  dialog = element;
  dialog.addEventListener("click", onPress);
  const searchForm = find("[data-search]");
  const field = searchForm.elements.search;
  searchForm.onsubmit = (event) => {
    event.preventDefault();
    list(field.value.trim());
  };
  field.oninput = () => {
    if (search && !field.value) list("");
  };
  find("[data-back]").onclick = () => {
    searchForm.reset();
    field.focus();
    list("");
  };
  find("[data-own]").onsubmit = (event) => {
    event.preventDefault();
    use(event.target.elements.model.value.trim());
  };
  let hasLooked = false;
  on("model", ({ downloading }) => {
    // After a reload, a download from before is picked up.
    if (downloading && !hasLooked) look().catch(() => {});
    hasLooked = true;
  });
}
