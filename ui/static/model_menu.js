// The menu that the model's name opens.

import { pickModel } from "./settings.js";
import { create, state } from "./state.js";

export function openModelMenu() {
  const dialog = document.querySelector("#models");
  const form = dialog.querySelector("[data-own]");

  function use(model) {
    dialog.close();
    pickModel(model);
  }

  const entryFor = (model) => create("button", { type: "button", onclick: () => use(model) }, create("b", {}, model));
  dialog.querySelector(".choices").replaceChildren(...(state.model?.offered ?? []).map(entryFor));
  form.hidden = state.hosted;
  form.onsubmit = (event) => {
    event.preventDefault();
    use(form.elements.model.value.trim());
  };
  dialog.showModal();
}
