// The models that the Batch tab compares with the one in its settings.

import { offerModels } from "./compare.js";
import { t } from "./language.js";
import { settings } from "./settings.js";
import { create, state } from "./state.js";

const firstModel = () => settings().model || state.model?.loaded || "";
const shortName = (model) => model.split(/[\\/]/).findLast(Boolean) ?? "";

export class OtherModels {
  #list;
  #add;
  #models = [];
  #first = create("li", { className: "first", title: t("The model at the top") });

  /** `list` shows them, and the button `add` opens the dialog that chooses one more. */
  constructor(list, add) {
    this.#list = list;
    this.#add = add;
    add.onclick = () => this.#choose();
  }

  get models() {
    return this.#models;
  }

  set models(models) {
    this.#models = [...new Set(models)];
    this.#list.replaceChildren(this.#first, ...this.#models.map((model) => this.#item(model)));
    this.#list.hidden = !this.#models.length;
    this.showFirst();
  }

  /** Names the model of the settings, in front of the others. */
  showFirst() {
    this.#first.textContent = shortName(firstModel());
  }

  #item(model) {
    const remove = create("button", { type: "button", ariaLabel: t("Do not compare with {model}", { model }) }, "×");
    remove.onclick = () => {
      this.models = this.#models.filter((other) => other !== model);
      this.#add.focus();
    };
    return create("li", { title: model }, create("span", {}, t("and {model}", { model: shortName(model) })), remove);
  }

  async #choose() {
    const dialog = document.querySelector("#batch-model");
    const form = dialog.querySelector("form");
    await offerModels(form, [firstModel(), ...this.#models].filter(Boolean));
    form.onsubmit = (event) => {
      event.preventDefault();
      const chosen = form.elements.model.value || form.elements.other.value.trim();
      if (chosen) this.models = [...this.#models, chosen];
      dialog.close();
    };
    dialog.showModal();
  }
}
