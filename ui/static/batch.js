// The Batch tab. The server keeps the table and runs the job; this shows it.

import { OtherModels } from "./batch_models.js";
import { Review } from "./batch_review.js";
import { BatchRows } from "./batch_rows.js";
import { confirmed } from "./dialogs.js";
import { rescueFocus } from "./focus.js";
import { droppedFiles } from "./folders.js";
import { t, tn } from "./language.js";
import { keepModel, keepText, saveDrafts } from "./places.js";
import { choosePreset, replaceText } from "./presets.js";
import { call, upload } from "./server.js";
import { changeSetting, settings } from "./settings.js";
import { on, save, showText, state } from "./state.js";
import { clock } from "./times.js";

const RUNNING_POLL_MS = 500;
const IDLE_POLL_MS = 3000;
const LABELS_NAME = /^labels\.(csv|tsv|jsonl)$/i;

/** Resolves once the tab has its draft. */
const begun = new Promise((resolve) => on("batch-draft", resolve));

const pathOf = (file) => file.path ?? file.name;

export function mount({ element }) {
  const find = (selector) => element.querySelector(selector);
  const prompt = find("textarea");
  const picker = find("#batch-files");
  const rowPicker = find("#batch-row-file");
  /** The numbers of the rows whose files are in the line of uploads. */
  const uploading = new Set();
  /** The files whose upload failed, by their row's number, for Retry. */
  const refused = new Map();
  const rows = new BatchRows(element, (number) => uploading.has(number));
  const review = new Review(element, rows, act);
  const others = new OtherModels(find("#batch-others"), find("#batch-compare"));
  /** Resolves when the files that were added last have their rows. */
  let adding = Promise.resolve();
  /** The end of the line of uploads, which go one at a time. */
  let uploads = Promise.resolve();
  /** The end of the line of looks at the table, so that a slow one never undoes a later one. */
  let looks = Promise.resolve();
  /** The server sends only the rows that have changed since this mark. */
  let since = 0;
  /** How many rows the table had at the last look. */
  let count = 0;
  let isFirstLook = true;
  /** Why the user's last action failed. It is shown in place of the job's error. */
  let complaint = "";
  let pollTimer;

  /** Runs `work`, shows its failure, and refreshes the table either way. */
  async function act(work) {
    complaint = "";
    await work().catch((error) => {
      complaint = error.message;
    });
    await refresh();
  }

  /** Brings the table up to date, and goes on doing so while the tab is on show. */
  function refresh() {
    looks = looks.then(async () => {
      const table = await look().catch((error) => showText(find(".problem"), error.message));
      clearTimeout(pollTimer);
      if (state.view === "batch") pollTimer = setTimeout(refresh, table?.running ? RUNNING_POLL_MS : IDLE_POLL_MS);
    });
    return looks;
  }

  async function look() {
    await begun;
    let table = await call("batch", { since });
    rows.setModels(table.models);
    const changed = table.rows.filter((row) => rows.put(row));
    const hasLostRows = rows.size > table.count;
    if (hasLostRows) {
      table = await call("batch");
      const numbers = new Set(table.rows.map(({ number }) => number));
      rows.remove((number) => !numbers.has(number));
      for (const row of table.rows) rows.put(row);
    }
    since = table.since;
    if (isFirstLook && state.view === "batch") takeUpLastRun(table);
    paint(table);
    await review.paint(table, changed.length > 0 || hasLostRows || table.count !== count);
    count = table.count;
    return table;
  }

  /** Takes up the last run's other models, and its question if the table has outlived its draft. */
  function takeUpLastRun({ prompt: asked, json_schema: schema, models }) {
    isFirstLook = false;
    others.models = [...models.slice(1).map(({ model }) => model), ...others.models];
    if (prompt.value || !asked) return;
    prompt.value = asked;
    prompt.dispatchEvent(new Event("input"));
    if (schema && !settings().json_schema) changeSetting("json_schema", schema);
  }

  function paint({ running, seconds_left: secondsLeft, error }) {
    const { done, phrases } = rows.tally();
    if (running && secondsLeft !== null) phrases.push(t("about {time} left", { time: clock(Math.ceil(secondsLeft)) }));
    find("#batch-status").textContent = phrases.join(" · ");
    showText(find(".problem"), complaint || error);
    find("progress").max = rows.size || 1;
    find("progress").value = done;
    others.showFirst();
    find(".results").hidden = !rows.size;
    find("#batch-run").hidden = running;
    find("#batch-stop").hidden = !running;
    if (state.view === "batch") rescueFocus(running && find("#batch-stop"));
  }

  /** Uploads a row's file, unless the row has been removed. If the upload fails, the row says why. */
  async function fill(number, file) {
    if (!uploading.has(number)) return;
    const row = { row: number, name: pathOf(file) };
    refused.set(number, file);
    try {
      await saveDrafts(); // a file that has just left a draft makes room
      row.media = (await upload(file)).id;
    } catch (error) {
      row.refusal = error.message;
    }
    try {
      await call("batch-fill", row);
      if (row.media) refused.delete(number);
    } catch (error) {
      complaint = error.message;
    }
    await refresh();
    uploading.delete(number);
    rows.repaint(number);
    if (!uploading.size) await refresh();
  }

  function queueUpload(number, file) {
    uploading.add(number);
    rows.repaint(number);
    uploads = uploads.then(() => fill(number, file));
  }

  /** Adds a row for each file. One that is named like labels.csv is taken as the labels. */
  function add(given) {
    const labels = given.find((file) => LABELS_NAME.test(file.name));
    const files = given.filter((file) => file !== labels);
    adding = act(async () => {
      const numbers = await call("batch-expect", { names: files.map(pathOf) });
      for (const [at, number] of numbers.entries()) queueUpload(number, files[at]);
    });
    if (labels) addLabels(labels);
  }

  /** Puts a file of labels in the line of uploads, behind the files that it may name. */
  function addLabels(file) {
    const request = { settings: settings() };
    const send = async () => call("batch-labels", { ...request, media: (await upload(file)).id });
    adding = adding.then(() => {
      uploads = uploads.then(() => act(send));
    });
  }

  /** Starts the job, or has one `row` answered again. If that would replace answers, it asks first. */
  async function start(row = null) {
    // The settings are taken now, as the panel may show another view's by the time that the uploads end.
    const request = { text: prompt.value, settings: settings(), others: others.models, row };
    keepModel();
    await adding;
    await uploads;
    const replaced = await call("batch-start", request);
    if (!replaced) return;
    const changed = tn(
      "The prompt, model or settings have changed. Replace {count} answer? Each stays until its new one is in.",
      "The prompt, model or settings have changed. Replace {count} answers? Each stays until its new one is in.",
      replaced,
    );
    if (await confirmed(row === null ? changed : t("Replace this file's answer?"), t("Replace"))) {
      await call("batch-start", { ...request, confirmed: true });
    }
  }

  /** Answers a row again. If its file never arrived, it uploads that, and asks for it if the page has lost it. */
  async function retry({ number, id }) {
    if (id) {
      await start(number);
    } else if (refused.has(number)) {
      queueUpload(number, refused.get(number));
    } else {
      rowPicker.dataset.number = number;
      rowPicker.click();
    }
  }

  async function remove({ number, name, answers, approval }, button) {
    const hasWork = approval || answers.some(({ result }) => result?.text);
    if (hasWork && !(await confirmed(t("Remove {name} and its answer?", { name }), t("Remove")))) return;
    const node = button.closest("tr");
    const neighbour = node.nextElementSibling ?? node.previousElementSibling;
    await call("batch-remove", { row: number });
    uploading.delete(number);
    refused.delete(number);
    rows.remove((one) => one === number);
    rescueFocus(neighbour?.querySelector("[data-remove]"));
  }

  async function clear() {
    if (!(await confirmed(t("Remove all the files and their answers?"), t("Remove")))) return;
    await call("batch-clear");
    uploading.clear();
    refused.clear();
  }

  async function saveAnswers(format) {
    save(`answers.${format}`, await call(`batch-${format}`));
  }

  keepText("batch", prompt);
  find("[data-presets]").onclick = () => {
    choosePreset(prompt.value, (text) => replaceText(prompt, text));
  };
  find("#batch-add").onclick = () => picker.click();
  picker.onchange = () => {
    add([...picker.files]);
    picker.value = "";
  };
  find("#batch-add-labels").onclick = () => find("#batch-labels").click();
  find("#batch-labels").onchange = ({ target }) => {
    addLabels(target.files[0]);
    target.value = "";
  };
  rowPicker.onchange = () => {
    queueUpload(Number(rowPicker.dataset.number), rowPicker.files[0]);
    rowPicker.value = "";
  };
  on("dropped-on-batch", async (transfer) => add(await droppedFiles(transfer)));
  find("tbody").onclick = ({ target }) => {
    const button = target.closest("button");
    if (!button || review.pressed(button)) return;
    act(() => (button.matches("[data-remove]") ? remove : retry)(rows.rowAt(button), button));
  };
  find("#batch-run").onclick = () => act(start);
  find("#batch-stop").onclick = () => act(() => call("batch-stop"));
  find("#batch-clear").onclick = () => act(clear);
  for (const button of element.querySelectorAll("[data-download]")) {
    button.onclick = () => act(() => saveAnswers(button.dataset.download));
  }
  on("view", (view) => {
    if (view === "batch") refresh();
  });
  window.addEventListener("beforeunload", (event) => {
    if (uploading.size) event.preventDefault();
  });
}
