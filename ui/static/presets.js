// The dialog that offers the built-in prompts and the user's own.

import { tabStore } from "./browser_storage.js";
import { confirmed } from "./dialogs.js";
import { t } from "./language.js";
import { call } from "./server.js";
import { changeSetting, settings } from "./settings.js";
import { create, guarded, state } from "./state.js";

/** The name under which the tab keeps a prompt that has been typed in the form and not saved. */
const UNSAVED = "preset prompt";

/**
 * Puts a preset's schema into the settings. One that was typed there is replaced only if the user agrees, and stays if
 * the preset has none.
 */
async function useSchema(schema, presets) {
  const present = settings().json_schema?.trim() ?? "";
  if (present === schema) return;
  const wasTyped = present && !presets.some((preset) => preset.json_schema === present);
  if (wasTyped && !(schema && (await confirmed(t("Replace the JSON schema in the settings?"), t("Replace"))))) return;
  changeSetting("json_schema", schema);
}

/** Replaces what a text box holds, in a way that Undo takes back. */
export function replaceText(box, text) {
  box.focus();
  box.select();
  document.execCommand("insertText", false, text);
}

/** Opens the dialog. `draft` is offered for saving, and `use` gets the chosen prompt. */
export async function choosePreset(draft, use) {
  const dialog = document.querySelector("#presets");
  const form = dialog.querySelector("form");
  const { prompt, name } = form.elements;
  const list = dialog.querySelector(".choices");
  let presets = [];

  /** Returns a preset's entry in the list. Only the built-in ones have a title, and they cannot be deleted. */
  function entryFor(preset) {
    const label = [create("b", {}, preset.title || preset.name), create("small", {}, preset.prompt)];
    const button = create("button", { type: "button", dir: "auto" }, ...label);
    button.onclick = () => {
      dialog.close();
      use(preset.prompt);
      useSchema(preset.json_schema, presets);
    };
    if (preset.title) return button;
    const remove = create(
      "button",
      { type: "button", className: "round", ariaLabel: t("Delete {name}", { name: preset.name }) },
      "×",
    );
    remove.onclick = () => guarded(dialog, () => deletePreset(preset));
    return create("div", {}, button, remove);
  }

  async function fillList() {
    presets = await call("presets");
    list.replaceChildren(...presets.map(entryFor));
  }

  async function deletePreset(preset) {
    if (!(await confirmed(t("Delete the preset “{name}”?", { name: preset.name }), t("Delete")))) return;
    await call("preset-delete", { name: preset.name });
    await fillList();
    list.querySelector("button").focus();
  }

  async function savePreset() {
    const body = { name: name.value, text: prompt.value };
    const taken = await call("preset-save", body);
    if (taken) {
      if (!(await confirmed(t("You have a preset called “{name}”. Replace it?", { name: taken }), t("Replace"))))
        return;
      await call("preset-save", { ...body, replaces: true });
    }
    tabStore.set(UNSAVED, null);
    name.value = "";
    await fillList();
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    guarded(dialog, savePreset);
  };
  dialog.querySelector("[data-expiring]").hidden = !state.lifetime;
  prompt.value = tabStore.get(UNSAVED) ?? draft;
  prompt.oninput = () => tabStore.set(UNSAVED, prompt.value || null);
  await guarded(dialog, fillList);
  dialog.showModal();
}
