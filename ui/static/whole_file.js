// The dialog that transcribes or summarises all of a file. The job is the server's, and goes on if the dialog closes.

import { copy } from "./actions.js";
import { t } from "./language.js";
import { call } from "./server.js";
import { create, on, save, showText } from "./state.js";

const POLL_MS = 700;
const MAX_OFFERS = 3;
const FORMATS = { ".md": "Markdown", ".txt": t("Plain text"), ".srt": t("SubRip subtitles"), ".vtt": "WebVTT" };

let dialog;
let form;
let file;
/** The chosen job's latest run on the file, and any other job that is running, as the server last described them. */
let status = {};
/** The job that was last chosen for each file, by its id. */
const chosenJobs = new Map();
let pollTimer;
/** Calls off the look at the job that was asked for last. */
let looking = new AbortController();

const find = (selector) => dialog.querySelector(selector);
const isRecording = ({ kind }) => kind === "audio" || kind === "video";
const canTranscribe = (one) => (isRecording(one) ? one.has_sound : one.kind !== "text");
const chosenText = () => status.run.texts[form.format.value];

function about(job) {
  if (job === "summary") return t("The model goes through all of the file, part by part, and then sums it up.");
  if (job === "transcript")
    return isRecording(file) ? t("All of the speech, as text or as subtitles.") : t("Every page, as Markdown.");
  if (isRecording(file)) return t("All of the file in chapters, each with its times, a title and a few sentences.");
  if (file.kind === "text") return t("All of the file in chapters, each with its lines, a title and a few sentences.");
  return t("All of the file in chapters, each with its pages, a title and a few sentences.");
}

function statusLine(run) {
  if (!run) return "";
  if (run.running) return run.label;
  if (!run.texts)
    return run.problems.length ? "" : t("Stopped. {progress}. Resume goes on from there.", { progress: run.label });
  return run.problems.length ? t("Done, but not whole. Resume redoes only what is missing.") : t("Done.");
}

/** Returns what the main button does to a run. */
function verb(run) {
  if (run?.running) return t("Stop");
  return run && (!run.texts || run.problems.length > 0) ? t("Resume") : t("Start");
}

function paintResult(texts) {
  find("[data-result]").hidden = !texts;
  if (!texts) return;
  const chosen = form.format.value;
  form.format.replaceChildren(
    ...Object.keys(texts).map((suffix) => new Option(`${FORMATS[suffix]} (${suffix})`, suffix)),
  );
  if (chosen in texts) form.format.value = chosen;
  find("pre").textContent = chosenText();
}

/** Sets a live region's text only if it has changed, so that a screen reader does not repeat it at every look. */
function announce(element, text) {
  if (element.textContent !== text) showText(element, text);
}

function paint() {
  const { run, other } = status;
  const job = form.job.value;
  const isRunning = Boolean(run?.running);
  find("[data-about]").textContent = about(job);
  find("[data-pages]").hidden = file.pages < 2;
  find("[data-reading]").hidden = file.kind !== "document" || job !== "transcript";
  form.pages.disabled = isRunning;
  form.reading.disabled = isRunning;
  find("progress").hidden = !isRunning;
  if (run?.fraction) find("progress").value = run.fraction;
  else find("progress").removeAttribute("value");
  announce(find("[data-status]"), statusLine(run));
  announce(find("[data-problems]"), run?.problems.join("\n") ?? "");
  showText(find("[data-remarks]"), run?.remarks.join("\n") ?? "");
  find("[data-other]").hidden = !other;
  if (other)
    find("[data-other] span").textContent = t("Your job on {name} is still running.", { name: other.file.name });
  find("[data-again]").hidden = !run || isRunning;
  find("[data-go]").textContent = verb(run);
  paintResult(run?.texts);
}

function stopLooking() {
  clearTimeout(pollTimer);
  looking.abort();
}

/** Shows how the chosen job stands, and keeps doing so while any job runs. A server that is away is tried again. */
async function look() {
  stopLooking();
  if (!dialog.open) return;
  looking = new AbortController();
  const { signal } = looking;
  try {
    status = await call("whole-file", { media: file.id, job: form.job.value }, signal);
    paint();
    if (status.run?.running || status.other) pollTimer = setTimeout(look, POLL_MS);
  } catch (error) {
    if (signal.aborted) return;
    announce(find("[data-problems]"), error.message);
    if (!error.status) pollTimer = setTimeout(look, POLL_MS);
  }
}

/** Shows a job, with the options of its latest run. */
async function choose(job) {
  form.job.value = job;
  chosenJobs.set(file.id, job);
  status = {};
  showText(find("[data-refusal]"), "");
  paint();
  await look();
  if (!status.run) return;
  form.pages.value = status.run.pages;
  form.reading.value = status.run.reading;
}

/** Opens the dialog on a file. If a job is running on it, that one is shown. */
export async function openWholeFile(chosen) {
  file = chosen;
  form.reset();
  find("h2").textContent = file.name;
  find("[value=transcript]").parentNode.hidden = !canTranscribe(file);
  if (!dialog.open) dialog.showModal();
  const choosing = choose(chosenJobs.get(file.id) ?? (canTranscribe(file) ? "transcript" : "summary"));
  find("[name=job]:checked").focus();
  await choosing;
  if (status.other?.file.id !== file.id) return;
  choose(status.other.job);
  find("[name=job]:checked").focus();
}

async function act(name, args) {
  find("[data-go]").focus();
  showText(find("[data-refusal]"), "");
  try {
    await call(name, args);
  } catch (error) {
    showText(find("[data-refusal]"), error.message);
  }
  await look();
}

function start(overwrite) {
  const options = { pages: form.pages.value, reading: form.reading.value, overwrite };
  return act("whole-file-start", { media: file.id, job: form.job.value, ...options });
}

function download() {
  const stem = file.name.replace(/\.[^.]+$/, "");
  const job = form.job.value;
  save(`${stem}${job === "transcript" ? "" : `-${job}`}${form.format.value}`, chosenText());
}

/** Offers the jobs under the draft, for the last few of its documents and recordings. */
export function mountOffers(element, draft) {
  let offered = "";
  on("draft", () => {
    const long = draft.chips.map((chip) => chip.file).filter((one) => one && one.kind !== "image");
    const files = long.slice(-MAX_OFFERS);
    const ids = files.map((one) => one.id).join();
    if (ids === offered) return;
    offered = ids;
    const button = (one) => {
      const { name } = one;
      const label = canTranscribe(one)
        ? t("Transcribe or summarise all of {name}", { name })
        : t("Summarise all of {name}", { name });
      return create("button", { type: "button", className: "link", onclick: () => openWholeFile(one) }, label);
    };
    element.replaceChildren(...files.map(button));
    element.hidden = files.length === 0;
  });
}

export function mountWholeFile(panel) {
  dialog = panel.querySelector("#whole-file");
  form = find("form");
  dialog.addEventListener("close", () => {
    if (!dialog.open) stopLooking();
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    start(false);
  };
  form.onchange = ({ target }) => {
    if (target.name === "job") choose(target.value);
    if (target.name === "format") find("pre").textContent = chosenText();
  };
  find("[data-go]").onclick = () => (status.run?.running ? act("whole-file-stop") : start(false));
  find("[data-again]").onclick = () => start(true);
  find("[data-other] button").onclick = () => openWholeFile(status.other.file);
  find("[data-copy]").onclick = ({ currentTarget }) => copy(currentTarget, chosenText());
  find("[data-download]").onclick = download;
  on("editing-file", (edited) => {
    const button = panel.querySelector("#editor-whole-file");
    button.textContent = canTranscribe(edited) ? t("Transcribe or summarise") : t("Summarise");
    button.onclick = () => openWholeFile(edited);
  });
}
