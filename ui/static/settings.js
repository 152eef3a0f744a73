// The settings in force, the model among them, and the panel that shows them.

import { tn } from "./language.js";
import { mountVoices } from "./read_aloud.js";
import { emit, on, showText, state } from "./state.js";

const SETTING = '[id^="setting-"]';
const nameOf = (block) => block.id.replace("setting-", "");
const inputOf = (block) => block.querySelector("textarea, input:checked, input:not([type=radio])");

/** What the panel stands for, by name. */
let values = {};
/** The model that the header names, or that the user has just picked. */
let shownModel = "";
/** The model that the header is about to name. The server confirms that, and a send must not miss it. */
let awaitedModel = "";

function read(block) {
  const input = inputOf(block);
  return input.type === "checkbox" ? input.checked : input.value;
}

function write(block, value) {
  const input = inputOf(block);
  if (input.type === "checkbox") input.checked = value;
  else if (input.type !== "radio") input.value = value;
  else for (const choice of block.querySelectorAll("input")) choice.checked = choice.value === value;
}

const changedAdvanced = () => [...document.querySelectorAll("#advanced .changed:not([hidden])")];

/** Marks the advanced settings that differ from the server's defaults, and counts them where they are folded. */
function markChanges() {
  for (const block of document.querySelectorAll(`#advanced ${SETTING}`)) {
    const { value, defaultValue } = inputOf(block);
    block.classList.toggle("changed", value.trim() !== defaultValue.trim());
  }
  const count = changedAdvanced().length;
  showText(document.querySelector("#advanced .count"), count ? tn("{count} changed", "{count} changed", count) : "");
  document.querySelector("#reset-advanced").hidden = !count;
}

function paint() {
  for (const block of document.querySelectorAll(SETTING)) {
    const value = values[nameOf(block)];
    if (value !== undefined && value !== read(block)) write(block, value);
  }
  markChanges();
}

/** Returns the settings in force, by name. */
export function settings() {
  return { ...values, model: awaitedModel || shownModel };
}

/** Puts other settings in force. With no `model`, the model stays as it is. */
export function showSettings({ model, ...others }) {
  values = { ...others, ...state.locked };
  if (model && model !== settings().model) {
    awaitedModel = model;
    emit("model-wanted", model);
  }
  paint();
}

/** Changes one setting on the user's behalf. */
export function changeSetting(name, value) {
  values[name] = value;
  paint();
  emit("setting", { name, value });
}

/** Makes a model the user's choice. The next message goes to it, even while it loads. */
export function pickModel(model) {
  shownModel = model;
  awaitedModel = "";
  emit("model-picked", model);
}

// This is not left to `mount`, as the other listeners need `settings().model` to be up to date.
on("model", ({ loading, loaded, asked, picked }) => {
  if (loaded && !loading) shownModel = loaded;
  if (picked || (!loading && asked === awaitedModel)) awaitedModel = "";
});

function onInput({ target }) {
  const block = target.closest(SETTING);
  if (block) changeSetting(nameOf(block), read(block));
}

function resetAdvanced() {
  for (const block of changedAdvanced()) changeSetting(nameOf(block), inputOf(block).defaultValue);
  document.querySelector("#advanced summary").focus();
}

/** Shows the settings for thinking and drawing only with a model that can. */
function showAbilities(element, able) {
  const can = { thinking: Boolean(able) && able.thinking !== "never", drawing: Boolean(able?.draws) };
  for (const block of element.querySelectorAll("[data-needs]")) block.hidden = !can[block.dataset.needs];
  markChanges();
}

export function mount({ element }) {
  element.addEventListener("input", onInput);
  element.querySelector("#reset-advanced").onclick = resetAdvanced;
  mountVoices(element.querySelector("#voice"));
  on("model", ({ loading, able }) => {
    if (!loading) showAbilities(element, able);
  });
  paint();
}
