// A file in the draft. Its state lives here, by key, because the editor may copy or restore the element.

import { edit } from "./editor.js";
import { t } from "./language.js";
import { preview, upload } from "./server.js";
import { create, emit, PICTURED } from "./state.js";

const chips = new Map();

/** Returns the chip that a node stands for, if it stands for one. */
export const chipOf = (node) => chips.get(node.dataset?.chip);

/** Returns the chip with this key. */
export const chipByKey = (key) => chips.get(key);

function register(fields) {
  const chip = { key: String(chips.size), view: {}, note: "", ...fields };
  chips.set(chip.key, chip);
  return chip;
}

function fail(chip, message, note) {
  Object.assign(chip, { error: message, note, warns: true });
}

/** Uploads a chip's file, and shows how far that has got. A failure is kept in the chip, not thrown. */
async function uploadFor(chip) {
  Object.assign(chip, { isUploading: true, error: null, warns: false, note: "0%" });
  paint(chip);
  try {
    const waits = [];
    emit("uploading", waits);
    await Promise.all(waits);
    chip.file = await upload(chip.source, (share) => {
      chip.note = share < 1 ? `${Math.round(share * 100)}%` : t("reading");
      paint(chip);
    });
    chip.note = "";
    chip.source = null;
  } catch (error) {
    const isUnreadable = error.status === 400;
    if (isUnreadable) chip.source = null;
    fail(chip, error.message, isUnreadable ? t("cannot be used") : t("not uploaded; try again"));
    emit("problem", error.message);
  }
  chip.isUploading = false;
  paint(chip);
  emit("uploaded");
  emit("draft");
}

/** Starts a chip's upload, unless it is under way, done or refused for good. Resolves when it has ended. */
export function ensureUploaded(chip) {
  if (chip.source && !chip.isUploading) chip.uploaded = uploadFor(chip);
  return chip.uploaded;
}

/** Makes a chip for a File, and starts the upload. The chip holds the File as its `source` while it may be needed. */
export function newChip(source) {
  const chip = register({ name: source.name, source });
  ensureUploaded(chip);
  return chip;
}

/** Makes a chip for a file that is already stored. */
export const storedChip = ({ file, view }) => register({ name: file.name, file, view });

/** Makes a chip that holds the place of a file which a saved draft names and the server lacks. */
export function missingChip(name) {
  const chip = register({ name });
  fail(chip, t("{name} was not uploaded. Attach it again.", { name }), t("attach it again"));
  return chip;
}

/** Notes on a chip what the model will get of its file. */
export function annotate(chip, { tokens, summary, warnings }) {
  chip.note = warnings.join(" · ") || summary || (chip.view.crop ? t("region") : "");
  chip.warns = warnings.length > 0;
  chip.hint = [t("{tokens} tokens", { tokens }), summary].filter(Boolean).join(t(", "));
  paint(chip);
}

function addButtons(node) {
  const label = [create("img", { alt: "" }), create("b"), create("small")];
  const open = create("button", { type: "button", className: "open" }, ...label);
  const remove = create("button", { type: "button", className: "remove" }, "×");
  node.replaceChildren(open, remove);
}

/** Brings a chip's elements in the draft up to date. */
export function paint(chip) {
  for (const node of document.querySelectorAll(`#composer [data-chip="${chip.key}"]`)) {
    if (!node.querySelector("button")) addButtons(node);
    const [open, remove] = node.children;
    const [thumbnail, name, note] = open.children;
    thumbnail.hidden = !PICTURED.includes(chip.file?.kind);
    const source = thumbnail.hidden ? "" : preview(chip.file, { side: 96 });
    if (source && thumbnail.src !== source) thumbnail.src = source;
    name.textContent = chip.name;
    note.textContent = chip.note;
    note.className = chip.warns ? "warning" : "";
    node.classList.toggle("failed", Boolean(chip.error));
    const purpose = chip.hint
      ? t("See and change what the model gets ({hint})", { hint: chip.hint })
      : t("See and change what the model gets");
    open.title = chip.error ?? purpose;
    remove.ariaLabel = t("Remove {name}", { name: chip.name });
  }
}

/**
 * Opens the editor on a chip. If its upload failed, it tries that again or says why the file cannot be used.
 * `others` are the rest of the draft's chips, and `question` its text. `closed` is called when the editor has closed.
 */
export function openChip(chip, { others, question, remove, closed }) {
  if (!chip.file) {
    emit("problem", chip.source ? "" : (chip.error ?? ""));
    ensureUploaded(chip);
    closed();
    return;
  }
  edit({
    file: chip.file,
    view: chip.view,
    accompanied: others.some((other) => PICTURED.includes(other.file?.kind)),
    question,
    verb: t("Apply"),
    closed,
    apply(file, view) {
      if (!file) {
        remove();
        return;
      }
      Object.assign(chip, { file, view, name: file.name });
      paint(chip);
      emit("draft");
    },
  });
}
