// The dialog that changes an attachment's view, beside what the model would then get.

import { t } from "./language.js";
import { Overview } from "./overview.js";
import { withProgress } from "./progress.js";
import { call, preview, upload } from "./server.js";
import { emit, guarded } from "./state.js";
import { clock, parseTime, parseTimes, tenthWithin } from "./times.js";

const EDGES = ["left", "top", "right", "bottom"];
const FRAME_FIELDS = ["frames", "fps", "times"];
const WHOLE = [0, 0, 1, 1];
const UNITS = { page: t("Pages"), slide: t("Slides"), sheet: t("Sheets") };

const MIN_DRAG_PX = 4;
const PREVIEW_DELAY_MS = 350;

let dialog;
let form;
let overview;
/** What `edit` was last called with. */
let current;
let previewTimer;
/** Calls off the preview that was asked for last. */
let previewing = new AbortController();

const find = (selector) => dialog.querySelector(selector);

/** Returns the form's region as shares of the picture, in the order of EDGES. The whole picture is null. */
function readCrop() {
  const crop = EDGES.map((edge, at) => (form[edge].value === "" ? WHOLE[at] : form[edge].valueAsNumber / 100));
  return crop.every((edge, at) => edge === WHOLE[at]) ? null : crop;
}

function writeCrop(crop) {
  for (const [at, edge] of EDGES.entries()) form[edge].value = crop ? Number((crop[at] * 100).toFixed(2)) : "";
  drawCrop();
}

function drawCrop() {
  const crop = readCrop();
  const region = find(".cropper .region");
  region.hidden = !crop;
  if (!crop) return;
  const [left, top, right, bottom] = crop;
  region.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${share * 100}%`).join(" ");
}

/** Returns the view that the form describes. With no detail or frames chosen, it leaves those to the server. */
function readView() {
  const view = { ...current.view };
  view.crop = readCrop();
  view.pages = form.pages.value;
  view.sampling = form.sampling.value;
  view.times = parseTimes(form.times.value);
  view.start = parseTime(form.start.value) ?? 0;
  view.end = parseTime(form.end.value);
  view.soundtrack = JSON.parse(form.soundtrack.value || "null");
  view.fps = form.fps.value ? form.fps.valueAsNumber : null;
  if (form.frames.value || view.fps || view.times.length)
    view.frames = form.frames.value ? form.frames.valueAsNumber : null;
  else delete view.frames;
  if (form.detail.value) view.detail = form.detail.value;
  else delete view.detail;
  return view;
}

/** Shows the page or the frame that the view starts with, for a region to be dragged on. */
function showPicture(file, view) {
  const page = Math.min(Number.parseInt(view.pages, 10) || 1, file.pages || 1);
  const query = { side: 1280, page };
  if (view.start) query.time = Math.min(view.start, file.duration);
  find(".cropper img").src = preview(file, query);
}

/** Shows what the model would get of the file under the form's view. Throws if the server refuses the view. */
async function previewPart() {
  stopPreview();
  previewing = new AbortController();
  const { signal } = previewing;
  const { file, accompanied, question = "" } = current;
  const view = readView();
  if (file.width) showPicture(file, view);
  const panel = find(".preview");
  const tell = (text) => {
    if (!signal.aborted) panel.dataset.progress = text || t("Working out what the model gets…");
  };
  tell("");
  panel.ariaBusy = "true";
  try {
    const html = call("preview-part", { parts: [{ media: file.id, view }, { text: question }], accompanied }, signal);
    panel.innerHTML = await withProgress("planning", html, tell);
    overview.mark(JSON.parse(panel.firstElementChild.dataset.given));
  } finally {
    if (!signal.aborted) panel.ariaBusy = null;
  }
}

/** Calls off any preview that is due or on its way, so that the server stops working on it. */
function stopPreview() {
  clearTimeout(previewTimer);
  previewing.abort();
  find(".preview").ariaBusy = null;
}

function onViewChanged() {
  drawCrop();
  clearTimeout(previewTimer);
  previewTimer = setTimeout(() => guarded(dialog, previewPart), PREVIEW_DELAY_MS);
}

/** Empties the other ways to say which frames, if the named field is one of them. */
function keepOnly(name) {
  if (!FRAME_FIELDS.includes(name)) return;
  for (const other of FRAME_FIELDS) if (other !== name) form[other].value = "";
}

function writeField(name, text) {
  form[name].value = text;
  keepOnly(name);
  stopPreview(); // its answer would mark what the user has just changed
  onViewChanged();
}

/**
 * Opens the dialog on `request.file` and `request.view`. `verb` labels the button that calls `apply(file, view)`, which
 * gets no file when the user removes it. `accompanied` says whether its message has other pictures, and
 * `question` is its text. `field` names the one to start in. `closed` is called when the dialog has closed, and puts
 * the focus where it belongs.
 */
export function edit(request) {
  current = request;
  const { file, view, verb } = request;
  const isAboutParts = ["pages", "times", "start"].includes(request.field) && !view.crop;
  const hasRegion = Boolean(file.width) && !file.is_office && !isAboutParts;
  find("h2").textContent = file.name;
  find("[data-apply]").textContent = verb;
  find(".preview").replaceChildren();
  find(".cropper img").removeAttribute("src");
  for (const node of dialog.querySelectorAll("[data-for]")) node.hidden = !node.dataset.for.includes(file.kind);
  for (const node of dialog.querySelectorAll("[data-region]")) node.hidden = !hasRegion;
  // On a phone, the page's picture would push the pages out of sight.
  const isChoosingPages = request.field === "pages" && !hasRegion;
  if (isChoosingPages) find(".cropper").parentNode.hidden = true;
  find(".places").classList.toggle("in-rows", isChoosingPages);
  find("[data-unit]").textContent = UNITS[file.unit];
  for (const name of ["detail", "pages", "frames", "fps", "soundtrack"]) form[name].value = view[name] ?? "";
  const [, even, scenes] = form.sampling.options;
  even.textContent = file.kind === "video" ? t("Evenly spaced") : t("Take the start");
  scenes.hidden = file.kind !== "video";
  scenes.disabled = scenes.hidden;
  form.sampling.value = view.sampling ?? "auto";
  form.times.value = (view.times ?? []).map((time) => clock(tenthWithin(time, file))).join(", ");
  if (file.pages === 1) find(".overview").hidden = true;
  overview.open(file);
  for (const name of ["start", "end"]) form[name].value = view[name] ? clock(view[name]) : "";
  form.end.placeholder = clock(file.duration);
  writeCrop(view.crop);
  emit("editing-file", file);
  if (!dialog.open) dialog.showModal();
  if (!matchMedia("(pointer: coarse)").matches) form[request.field]?.focus(); // a phone would raise its keyboard
  guarded(dialog, previewPart);
}

/** Lets a drag on the picture set the region. */
function mountCropper(cropper) {
  const share = (value, start, length) => Math.min(Math.max((value - start) / length, 0), 1);
  const pointOf = ({ clientX, clientY }) => {
    const { left, top, width, height } = cropper.getBoundingClientRect();
    return [share(clientX, left, width), share(clientY, top, height)];
  };
  cropper.onpointerdown = (down) => {
    if (current.file.is_office) return;
    const [fromX, fromY] = pointOf(down);
    cropper.setPointerCapture(down.pointerId);
    cropper.onpointermove = (move) => {
      const width = Math.abs(move.clientX - down.clientX);
      const height = Math.abs(move.clientY - down.clientY);
      if (width < MIN_DRAG_PX || height < MIN_DRAG_PX) return;
      const [toX, toY] = pointOf(move);
      writeCrop([Math.min(fromX, toX), Math.min(fromY, toY), Math.max(fromX, toX), Math.max(fromY, toY)]);
    };
  };
  cropper.onlostpointercapture = () => {
    cropper.onpointermove = null;
    onViewChanged();
  };
}

async function finish(file, view) {
  await current.apply(file, view);
  dialog.close();
}

/** Applies the form's view, once a preview has shown that the server accepts it. */
function apply() {
  guarded(dialog, async () => {
    await previewPart();
    await finish(current.file, readView());
  });
}

export function mountEditor(element) {
  dialog = element;
  form = find("form");
  const picker = find("input[type=file]");
  dialog.addEventListener("close", () => {
    if (dialog.open) return;
    stopPreview();
    current.closed();
  });
  form.oninput = ({ target }) => {
    keepOnly(target.name);
    onViewChanged();
  };
  overview = new Overview(find(".overview"), writeField, (time) => {
    find(".cropper img").src = preview(current.file, { side: 1280, time });
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    event.preventDefault();
    apply();
  });
  find("[data-apply]").onclick = apply;
  find("[data-whole]").onclick = () => {
    writeCrop(null);
    onViewChanged();
  };
  find("[data-remove]").onclick = () => guarded(dialog, () => finish(null));
  find("[data-replace]").onclick = () => picker.click();
  picker.onchange = () =>
    guarded(dialog, async () => {
      const [chosen] = picker.files;
      picker.value = "";
      edit({ ...current, file: await upload(chosen), view: {} });
    });
  mountCropper(find(".cropper"));
}
