// The Batch tab's table: a row for each file, and a cell in it for each model. See batch/states.py for their states.

import { t } from "./language.js";
import { preview } from "./server.js";
import { create, PICTURED } from "./state.js";

/** How the status line counts the rows that have no whole answer. */
const COUNTED_AS = {
  "cut off": (count) => t("{count} cut off", { count }),
  failed: (count) => t("{count} failed", { count }),
  outdated: (count) => t("{count} with an earlier answer", { count }),
  "not uploaded": (count) => t("{count} not uploaded", { count }),
  uploading: (count) => t("{count} to upload", { count }),
};
/** A row has the first of these states that any of its cells has. */
const BY_URGENCY = ["not uploaded", "failed", "outdated", "waiting", "cut off", "answered"];
const WITHOUT_RESULT = { waiting: t("No answer yet"), uploading: t("Uploading…"), "not uploaded": t("Not uploaded") };

const isMistake = ({ state, score }) => state === "failed" || (score ?? 1) < 1;

/** Which rows each choice of the filter shows. */
const FILTERS = {
  all: () => true,
  mistakes: ({ answers }) => answers.some(isMistake),
  disagreements: ({ disagree }) => disagree,
  unreviewed: ({ approval }) => !approval?.is_current,
};

/** Returns the test for one of FILTERS, or for the number of a column, whose own mistakes are then wanted. */
const filterOf = (choice) => FILTERS[choice] ?? (({ answers }) => answers[choice] && isMistake(answers[choice]));

function answerOf({ result }, state) {
  if (!result || state === "uploading") return [create("span", { className: "waiting" }, WITHOUT_RESULT[state])];
  const { text, json, error, notices } = result;
  const contents = [json ? create("pre", {}, JSON.stringify(json, null, 1)) : text];
  for (const notice of notices) contents.push(create("p", { className: "warning" }, notice));
  if (error) contents.push(create("p", { className: "problem" }, error));
  return contents;
}

function scoreOf({ score, wrong_fields: wrongFields }) {
  if (score === null) return "";
  if (score === 1) return t("Right");
  if (wrongFields.length) return t("Wrong: {fields}", { fields: wrongFields.join(t(", ")) });
  return score ? t("{percent}% right", { percent: Math.floor(score * 100) }) : t("Wrong");
}

function headingOf({ id, kind, name }) {
  if (!PICTURED.includes(kind)) return [name];
  const thumbnail = create("img", { src: preview({ id }, { side: 192 }), alt: "", loading: "lazy" });
  return [
    create("button", { type: "button", className: "enlarge", ariaLabel: t("Enlarge {name}", { name }) }, thumbnail),
    name,
  ];
}

function noteOn({ corrected, prompt, is_current: isCurrent }) {
  if (isCurrent) return corrected ? t("Corrected") : t("Approved");
  if (corrected) return t("Corrected for “{prompt}”, and not scored now", { prompt });
  return t("Approved for “{prompt}”, and not scored now", { prompt });
}

/** Returns what a row's own prompt is, and what counts as its right answer. */
function expectedOf({ name, label, approval }) {
  const contents = label?.prompt ? [create("p", { className: "asked" }, label.prompt)] : [];
  const labelled = label?.expected.join("\n") ?? "";
  if (labelled) contents.push(create(approval?.corrected && approval.is_current ? "del" : "div", {}, labelled));
  if (!approval) return contents;
  if (approval.text !== labelled || approval.corrected) contents.push(create("div", {}, approval.text));
  const undo = create(
    "button",
    { type: "button", className: "undo", ariaLabel: t("Undo for {name}", { name }) },
    t("Undo"),
  );
  return [...contents, create("p", { className: "approved" }, `${noteOn(approval)} `, undo)];
}

export class BatchRows {
  /** By number: each row as the server last described it, and its element. */
  #rows = new Map();
  /** The name over each column of answers. */
  #names = [t("Answer")];
  #filter = FILTERS.all;
  #table;
  #templates;
  #isUploading;

  /** `isUploading(number)` says whether this page is still to send a row's file. */
  constructor(panel, isUploading) {
    this.#table = panel.querySelector("table");
    this.#templates = { row: panel.querySelector("#batch-row"), cell: panel.querySelector("#batch-cell") };
    this.#isUploading = isUploading;
  }

  get size() {
    return this.#rows.size;
  }

  /** Counts the rows that pass a test. */
  count(test) {
    return [...this.#rows.values()].filter(({ row }) => test(row)).length;
  }

  /** Returns the row that an element of the table is in. */
  rowAt(element) {
    return this.#rows.get(Number(element.closest("tr").dataset.number)).row;
  }

  /** Returns the answer whose cell an element is in. */
  answerAt(element) {
    const cells = [...element.closest("tr").querySelectorAll(".cell")];
    return this.rowAt(element).answers[cells.indexOf(element.closest(".cell"))];
  }

  /** Names the columns of answers, before the rows that have them are put in. */
  setModels(models) {
    this.#names = models.length > 1 ? models.map(({ name }) => name) : [t("Answer")];
    this.#table.style.setProperty("--models", this.#names.length);
    const heading = (title, className) => create("th", { scope: "col", className }, title);
    const actions = create("th", { scope: "col", ariaLabel: t("Actions") });
    const titles = [
      heading(t("File"), ""),
      heading(t("Expected"), "expected"),
      ...this.#names.map((name) => heading(name, "")),
    ];
    const header = this.#table.tHead.rows[0];
    if (header.textContent !== titles.map((title) => title.textContent).join("")) {
      header.replaceChildren(...titles, actions);
    }
  }

  /** Adds a row, or brings it up to date. Returns whether it has changed. */
  put(row) {
    const old = this.#rows.get(row.number);
    const node = old?.node ?? this.#table.tBodies[0].appendChild(this.#copy("row"));
    const state = this.#stateOf(row);
    const names = this.#names;
    const isSame = JSON.stringify([old?.row, node.dataset.state, old?.names]) === JSON.stringify([row, state, names]);
    if (isSame) return false;
    this.#rows.set(row.number, { row, node, names });
    Object.assign(node.dataset, { number: row.number, state });
    // A row that is being reviewed stays until the filter is next chosen, or it would vanish from under the pointer.
    if (!old || node.hidden) node.hidden = !this.#filter(row);
    const [heading, expected] = node.children;
    if (old?.row.id !== row.id || old?.row.name !== row.name) heading.replaceChildren(...headingOf(row));
    expected.replaceChildren(...expectedOf(row));
    const cells = node.querySelectorAll(".cell");
    for (const cell of [...cells].slice(row.answers.length)) cell.remove();
    for (const at of row.answers.keys()) {
      this.#paintCell(cells[at] ?? node.insertBefore(this.#copy("cell"), node.lastElementChild), row, at, state);
    }
    const [retry, remove] = node.lastElementChild.querySelectorAll("button");
    retry.ariaLabel = t("Retry {name}", { name: row.name });
    retry.disabled = state === "uploading";
    remove.ariaLabel = t("Remove {name}", { name: row.name });
    return true;
  }

  #paintCell(cell, { name, answers, approval }, at, rowState) {
    const answer = answers[at];
    const state = rowState === "uploading" ? rowState : answer.state;
    const model = answers.length > 1 ? this.#names[at] : "";
    Object.assign(cell.dataset, { state, model });
    cell.querySelector(".answer").replaceChildren(...answerOf(answer, state));
    cell.querySelector(".judging").hidden = !answer.model;
    cell.querySelector(".score").textContent = scoreOf(answer);
    cell.querySelector(".score").classList.toggle("right", answer.score === 1);
    for (const button of cell.querySelectorAll("button")) {
      button.ariaLabel = `${button.title}: ${[name, model].filter(Boolean).join(", ")}`;
    }
    const isApproved = approval?.model === answer.model && !approval.corrected && approval.text === answer.result?.text;
    cell.querySelector("[data-approve]").ariaPressed = isApproved;
  }

  #copy(template) {
    return this.#templates[template].content.firstElementChild.cloneNode(true);
  }

  /** Shows again whether a row's file is being uploaded. */
  repaint(number) {
    if (this.#rows.has(number)) this.put(this.#rows.get(number).row);
  }

  /** Shows only the rows that a choice of the filter accepts. */
  filterBy(choice) {
    this.#filter = filterOf(choice);
    for (const { row, node } of this.#rows.values()) node.hidden = !this.#filter(row);
  }

  /** Counts the rows that a choice of the filter accepts. */
  countFor(choice) {
    return this.count(filterOf(choice));
  }

  /** Takes out the rows whose numbers `isGone` accepts. */
  remove(isGone) {
    for (const [number, { node }] of this.#rows) {
      if (!isGone(number)) continue;
      node.remove();
      this.#rows.delete(number);
    }
  }

  /** Returns how many rows have their answers, whole or cut off, and a phrase for each state that some row has. */
  tally() {
    const counts = { answered: 0 };
    for (const { node } of this.#rows.values()) counts[node.dataset.state] = (counts[node.dataset.state] ?? 0) + 1;
    const phrases = this.size ? [t("{done} of {total} answered", { done: counts.answered, total: this.size })] : [];
    for (const [state, phrase] of Object.entries(COUNTED_AS)) {
      if (counts[state]) phrases.push(phrase(counts[state]));
    }
    return { done: counts.answered + (counts["cut off"] ?? 0), phrases };
  }

  #stateOf({ number, answers }) {
    const state = BY_URGENCY.find((one) => answers.some((answer) => answer.state === one));
    return state === "not uploaded" && this.#isUploading(number) ? "uploading" : state;
  }
}
