// The dialog that asks a turn again, of another model or under other settings.

import { focusView } from "./focus.js";
import { t } from "./language.js";
import { call, show } from "./server.js";
import { settings } from "./settings.js";
import { create, guarded, state } from "./state.js";

/** The settings that a comparison can change, besides the model. */
const COMPARABLE = ["detail", "temperature", "thinking", "system"];

/** The reply for which the form has been changed and not sent. Opening it again for that one leaves it as it is. */
let unsentFor = null;

/** Lists in a form the models that need no download, and chooses one that is not among those `inUse`, if any. */
export async function offerModels(form, inUse) {
  const { ready } = await call("models").catch(() => ({ ready: [] })); // sending the form says what is wrong
  const select = form.elements.model;
  const offered = state.model?.offered ?? [];
  const names = state.hosted ? offered : [...new Set([...inUse, ...offered, ...ready])];
  select.replaceChildren(...names.map((name) => create("option", { value: name }, name)));
  if (!state.hosted) select.append(create("option", { value: "" }, t("Another…")));
  select.value = names.find((name) => !inUse.includes(name)) ?? inUse[0];
  select.onchange = () => {
    form.querySelector("[data-other]").hidden = Boolean(select.value);
  };
  select.onchange();
}

/** Opens the dialog for a reply's element. */
export async function compare(message) {
  const dialog = document.querySelector("#compare");
  const form = dialog.querySelector("form");
  const fields = form.elements;

  if (unsentFor !== message.dataset.id) {
    await offerModels(form, [message.dataset.model]);
    for (const name of COMPARABLE) fields[name].value = settings()[name] ?? false;
  }
  form.oninput = () => {
    unsentFor = message.dataset.id;
  };
  fields.system.parentNode.hidden = "system" in state.locked;
  dialog.querySelector(".problem").hidden = true;
  form.onsubmit = (event) => {
    event.preventDefault();
    const changes = Object.fromEntries(COMPARABLE.map((name) => [name, fields[name].value]));
    changes.model = fields.model.value || fields.other.value;
    guarded(dialog, async () => {
      await show("compare", { message: message.dataset.id, changes });
      unsentFor = null;
      dialog.close();
      focusView();
    });
  };
  dialog.showModal();
}
