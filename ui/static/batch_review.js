// Judging the Batch tab's answers: the scores, the filter, approving and correcting, and the export for training.

import { confirmed, showLarge } from "./dialogs.js";
import { saveExport } from "./exporting.js";
import { focusView } from "./focus.js";
import { setView } from "./header.js";
import { formatNumber, t, tn } from "./language.js";
import { call, preview, show } from "./server.js";
import { create, guarded, showText } from "./state.js";

/** While a job runs, the scores are worked out no more often than this. */
const SCORING_MS = 4000;

const OTHER_FILTERS = [
  ["disagreements", t("Disagreements")],
  ["unreviewed", t("Not approved")],
];

const percent = (share) => `${formatNumber(share * 100, 1)}%`;

/** Returns one model's score, with its interval, its speed and the score of each field. */
function scoreCard({
  name,
  score,
  interval,
  scored,
  errors,
  fields,
  seconds_per_row: seconds,
  tokens_per_second: rate,
}) {
  const [low, high] = interval?.map(percent) ?? [];
  const lines = [
    interval ? t("95% interval {low} to {high}", { low, high }) : t("No scored answer yet"),
    [
      tn("{count} scored", "{count} scored", scored),
      errors && t("{count} with an error", { count: errors }),
      seconds !== null && t("{seconds} s a row", { seconds: formatNumber(seconds, 1) }),
    ],
    rate && t("{rate} tokens/s", { rate: Math.round(rate) }),
    Object.entries(fields).map(([field, value]) => `${field} ${percent(value)}`),
  ];
  const texts = lines.map((line) => [line].flat().filter(Boolean).join(" · ")).filter(Boolean);
  const figure = create("strong", {}, score === null ? "–" : percent(score));
  return create("li", {}, create("span", {}, name), figure, ...texts.map((text) => create("small", {}, text)));
}

export class Review {
  #find;
  #rows;
  #act;
  #isStale = true;
  #scoredAt = 0;
  /** The corrections that have been typed and not saved, by row and model. */
  #unsaved = new Map();

  /** `act(work)` runs an action of the user's, shows its failure, and refreshes the table. */
  constructor(panel, rows, act) {
    const find = (selector) => panel.querySelector(selector);
    this.#find = find;
    this.#rows = rows;
    this.#act = act;
    find("#batch-filter").onchange = ({ target }) => rows.filterBy(target.value);
    find("#batch-metric").onchange = ({ target: { value } }) => act(() => call("batch-metric", { metric: value }));
    find("#batch-unlabel").onclick = () => act(() => call("batch-unlabel"));
    for (const button of panel.querySelectorAll("[data-training]")) {
      button.onclick = () => act(() => this.#export(button.dataset.training));
    }
  }

  /** Shows the controls that the table has a use for, and the scores. `hasChanged` is whether any row has. */
  async paint({ models, metric, running }, hasChanged) {
    const find = this.#find;
    const approved = this.#rows.count((row) => row.approval);
    const labelled = this.#rows.count((row) => row.label);
    const isScored = Boolean(approved || labelled);
    find("#batch").classList.toggle("scored", isScored);
    find("#batch").classList.toggle("wide", isScored || models.length > 1);
    find("#batch-scores").hidden = !labelled;
    find("#batch-reviewing").hidden = !isScored && models.length < 2;
    find("#batch-training").hidden = !approved;
    find("#batch-training span").textContent = tn(
      "{count} approved, for training:",
      "{count} approved, for training:",
      approved,
    );
    if (document.activeElement !== find("#batch-metric")) find("#batch-metric").value = metric;
    this.#paintFilter(models);
    this.#isStale ||= hasChanged;
    if (labelled && this.#isStale && (!running || Date.now() - this.#scoredAt > SCORING_MS)) await this.#paintScores();
  }

  /** Offers each model's own mistakes if there are several, and counts the rows of each choice. */
  #paintFilter(models) {
    const select = this.#find("#batch-filter");
    const own =
      models.length > 1 ? models.map(({ name }, at) => [String(at), t("Mistakes of {model}", { model: name })]) : [];
    const choices = [["all", t("All")], ["mistakes", t("Mistakes")], ...own, ...OTHER_FILTERS];
    const isKept = !select.closest("[hidden]") && choices.some(([value]) => value === select.value);
    const chosen = isKept ? select.value : "all";
    if (chosen !== select.value) this.#rows.filterBy(chosen);
    select.length = choices.length;
    for (const [at, [value, title]] of choices.entries()) {
      const text = `${title} (${this.#rows.countFor(value)})`;
      if (select.options[at].text !== text) Object.assign(select.options[at], { value, text });
    }
    if (select.value !== chosen) select.value = chosen;
  }

  async #paintScores() {
    const { models, verdicts } = await call("batch-report");
    this.#isStale = false;
    this.#scoredAt = Date.now();
    this.#find("#batch-scores ul").replaceChildren(...models.filter(({ model }) => model).map(scoreCard));
    showText(this.#find(".verdicts"), verdicts.join("\n"));
  }

  /** Handles a button in a cell of the table. Returns false for one that is not ours. */
  pressed(button) {
    const row = this.#rows.rowAt(button);
    if (button.matches(".undo, [data-approve][aria-pressed=true]")) this.#act(() => this.#takeBack(row, button));
    else if (button.matches("[data-approve]")) this.#act(() => this.#approve(row, this.#rows.answerAt(button)));
    else if (button.matches("[data-correct]")) this.#correct(row, this.#rows.answerAt(button));
    else if (button.matches("[data-open]")) this.#act(() => openInChat(row, this.#rows.answerAt(button)));
    else if (button.matches(".enlarge")) showLarge(preview(row, { side: 4096 }), row.name);
    else return false;
    return true;
  }

  async #approve({ number, name, approval }, { model }) {
    const question = t("Approve this answer, and delete your correction for {name}?", { name });
    if (!approval?.corrected || (await confirmed(question, t("Approve")))) {
      await call("batch-approve", { row: number, model });
    }
  }

  async #takeBack({ number, name, approval }, button) {
    if (approval.corrected && !(await confirmed(t("Delete your correction for {name}?", { name }), t("Delete"))))
      return;
    if (button.matches(".undo")) button.closest("tr").querySelector("[data-approve]").focus(); // Undo is about to go
    await call("batch-take-back", { row: number });
  }

  /** Opens the dialog with the answer, or with the correction that the row already has. */
  #correct({ number, name, approval }, { model, result }) {
    const dialog = document.querySelector("#batch-correct");
    const form = dialog.querySelector("form");
    const { text } = form.elements;
    const key = `${number} ${model}`;
    dialog.querySelector("h2").textContent = name;
    dialog.querySelector(".problem").hidden = true;
    text.value = this.#unsaved.get(key) ?? (approval?.corrected ? approval.text : result.text);
    text.oninput = () => this.#unsaved.set(key, text.value);
    text.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      guarded(dialog, async () => {
        await call("batch-approve", { row: number, model, text: text.value });
        this.#unsaved.delete(key);
        dialog.close();
        await this.#act(async () => {});
      });
    };
    dialog.showModal();
    text.focus();
  }

  async #export(format) {
    showText(this.#find("#batch-news"), "");
    showText(this.#find("#batch-news"), await saveExport({ format }, "batch-export"));
  }
}

async function openInChat({ number }, { model }) {
  await show("batch-open", { row: number, model, chosen: true });
  setView("chat");
  focusView();
}
