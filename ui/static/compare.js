// The dialog that asks a turn again, of another model or under other settings.

import { settings, show } from "./server.js";
import { create, guarded, state } from "./state.js";

const COPIED = ["detail", "temperature", "thinking", "system"];

export function compare(message) {
  const dialog = document.querySelector("#compare");
  const form = dialog.querySelector("form");
  const fields = form.elements;
  const [own, offered] = [message.dataset.model, state.model?.offered ?? []];
  const names = state.hosted ? offered : [...new Set([own, ...offered])];
  fields.model.replaceChildren(...names.map((name) => create("option", { value: name }, name)));
  if (!state.hosted) fields.model.append(create("option", { value: "" }, "Another…"));
  fields.model.value = names.find((name) => name !== own) ?? own;
  (fields.model.onchange = () => (dialog.querySelector("[data-other]").hidden = Boolean(fields.model.value)))();
  for (const name of COPIED) fields[name].value = settings()[name] ?? false;
  dialog.querySelector(".problem").hidden = true;
  form.onsubmit = (event) => {
    event.preventDefault();
    const changes = Object.fromEntries(COPIED.map((name) => [name, fields[name].value]));
    changes.model = fields.model.value || fields.other.value;
    guarded(dialog, () => show("compare", { message: message.dataset.id, changes }).then(() => dialog.close()));
  };
  dialog.showModal();
}
