// The model's status, New chat, and the two drawers.

import { focusView, mountFocus, rescueFocus } from "./focus.js";
import { t } from "./language.js";
import { mountLanguageChoice } from "./language_choice.js";
import { openModelMenu } from "./model_menu.js";
import { modelInForce, mountPlaces } from "./places.js";
import { show } from "./server.js";
import { mountSession } from "./session.js";
import { settings } from "./settings.js";
import { attempt, emit, on, showText, state } from "./state.js";

const DRAWERS = { history: "#sidebar", settings: "#settings" };
const narrow = matchMedia("(max-width: 900px)");

export function setDrawer(name, open) {
  document.body.classList.toggle(`${name}-open`, open);
  document.querySelector(`#show-${name}`).setAttribute("aria-expanded", open);
}

/** Closes both drawers if the screen is so narrow that they cover the page. */
export function closeCoveringDrawers() {
  if (!narrow.matches) return;
  for (const name of Object.keys(DRAWERS)) setDrawer(name, false);
  rescueFocus();
}

/** Switches to the "chat", "batch" or "live" tab. */
export function setView(view) {
  state.view = view;
  document.body.dataset.view = view;
  for (const tab of document.querySelectorAll("#tabs button")) tab.ariaPressed = tab.dataset.view === view;
  const address = new URL(location.href);
  if (view === "chat") address.searchParams.delete("view");
  else address.searchParams.set("view", view);
  history.replaceState(null, "", address);
  emit("view", view);
}

function mountTabs(tabs) {
  function followAddress() {
    const wanted = new URL(location.href).searchParams.get("view");
    setView(tabs.some((tab) => tab.dataset.view === wanted) ? wanted : "chat");
  }

  for (const tab of tabs) tab.onclick = () => setView(tab.dataset.view);
  window.addEventListener("popstate", followAddress);
  followAddress();
}

function toggleDrawer(name) {
  const open = !document.body.classList.contains(`${name}-open`);
  closeCoveringDrawers();
  setDrawer(name, open);
  document.querySelector(open ? `${DRAWERS[name]} [data-drawer]` : `#show-${name}`).focus();
}

function resetDrawers() {
  setDrawer("history", !narrow.matches);
  setDrawer("settings", false);
}

function mountDrawers() {
  narrow.addEventListener("change", resetDrawers);
  resetDrawers();
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-drawer]");
    if (button) toggleDrawer(button.dataset.drawer);
    else if (event.target.id === "shell") closeCoveringDrawers();
  });
  document.addEventListener(
    "keydown",
    (event) => {
      const name = Object.keys(DRAWERS).find((one) => event.target.closest?.(DRAWERS[one]));
      if (event.key !== "Escape" || !name || (name !== "settings" && !narrow.matches)) return;
      event.preventDefault(); // so that it does not also stop the reply
      toggleDrawer(name);
    },
    true,
  );
}

function caveatOf({ is_deleted: isDeleted, able }, name) {
  if (isDeleted)
    return t("{name} was deleted. Choose another model, or your next message downloads it again.", { name });
  if (able?.keeps_history !== false) return "";
  return t("{name} takes one picture and one prompt a turn, and keeps no history.", { name });
}

/** Shows which model is in use, or how far its loading has got. */
function paintModel(element, model) {
  const name = model.loading?.label ?? (model.name || t("Choose a model"));
  const button = element.querySelector("#model-menu");
  button.querySelector("strong").textContent = name;
  button.ariaLabel = t("Model: {name}", { name });
  button.title = model.why || model.loaded;
  element.querySelector("#runs-on").textContent = model.loading ? "" : model.runs_on;

  const bar = element.querySelector("#loading");
  bar.hidden = !model.loading;
  if (model.loading?.fraction) bar.value = model.loading.fraction;
  else bar.removeAttribute("value");

  const note = element.querySelector("#model-note");
  showText(note, model.error || caveatOf(model, name));
  note.className = model.error ? "problem" : "notice";
}

/** Tells a screen reader that a model has begun to load, and which one is then in use, but not each step between. */
function announceModel(element, { loading, name }) {
  const news = element.querySelector("#model-news");
  const inUse = name ? t("Model: {name}", { name }) : "";
  const text = loading ? t("Loading the model") : inUse;
  if (news.textContent !== text) news.textContent = text;
}

export function mount({ element, trigger, onValue }) {
  onValue((model) => {
    paintModel(element, model);
    announceModel(element, model);
    state.model = model;
    emit("model", model);
  });
  on("model-wanted", (model) => trigger("watch", { model }));
  on("model-picked", (model) => trigger("pick", { model }));
  on("model-deleted", () => trigger("watch", { model: settings().model }));
  for (const button of element.querySelectorAll("#model-menu, #downloading")) button.onclick = openModelMenu;
  mountPlaces();
  mountSession();
  mountFocus();
  // A turn may have loaded another model, or failed to.
  on("opened", () => {
    if (!state.model?.loading) trigger("watch", { model: state.model ? settings().model : modelInForce() });
  });
  // An engine may go down, come back or change its models at any time.
  setInterval(() => {
    const { engine, loading } = state.model ?? {};
    if (engine && !loading && !document.hidden) trigger("watch", { model: settings().model, engine });
  }, 5000);
  // A hosted server stops the replies of a page that it no longer hears from.
  setInterval(() => {
    if (state.hosted) trigger("here");
  }, 10000);

  element.querySelector("#new-chat").onclick = () =>
    attempt(async () => {
      setView("chat");
      focusView();
      await show("open", { conversation: null, chosen: true });
    });
  mountDrawers();
  mountLanguageChoice(document.querySelector("#language"), () => toggleDrawer("settings"));
  mountTabs([...element.querySelectorAll("#tabs button")]);
  on("opened", ({ drafts }) => {
    const hasArrived = Boolean(drafts);
    if (hasArrived && document.activeElement === document.body) focusView();
  });
}
