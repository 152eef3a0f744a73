// The editable area: text with chips in it. Edits go through execCommand, which keeps the browser's undo.

import { chipOf, newChip, openChip, paint } from "./chips.js";
import { copiedPieces, copyPieces } from "./clipboard.js";
import { create, emit, isText } from "./state.js";

/** A character of a script that puts spaces between its words. */
const SPACED = /[^\s\u3000-\u9fff\uff00-\uffef]/;

/** Returns a draft's pieces as the server takes them. */
export const asParts = (pieces) =>
  pieces.map((piece) => (isText(piece) ? { text: piece } : { media: piece.file.id, view: piece.view }));

/** Yields the text and the chips under a node, with a newline for each break that the browser shows. */
function* walk(parent) {
  for (const node of parent.childNodes) {
    if (node.nodeType === Node.TEXT_NODE) yield node.data;
    else if (chipOf(node)) yield chipOf(node);
    else if (node.nodeName === "BR") yield node.nextSibling ? "\n" : "";
    else {
      if (node.nodeName === "DIV" && node.previousSibling) yield "\n";
      yield* walk(node);
    }
  }
}

/** Returns the strings and chips under a node, with strings that touch joined. */
function piecesOf(parent) {
  const pieces = [];
  for (const piece of walk(parent)) {
    if (isText(piece) && isText(pieces.at(-1))) pieces[pieces.length - 1] += piece;
    else pieces.push(piece);
  }
  return pieces.filter(Boolean);
}

function nodeFor(piece) {
  if (isText(piece)) return piece;
  const node = create("span", { className: "chip", contentEditable: "false" }, "…");
  node.dataset.chip = piece.key;
  return node;
}

export class Draft {
  /** Where the caret last was in the area, so that a file goes there after a dialog has taken the focus. */
  #caret = null;
  #lastKey = "";
  /** Called after each change of the contents. */
  onChange = () => {};

  constructor(area) {
    this.area = area;
    document.addEventListener("selectionchange", () => {
      this.#leaveChip();
      this.#noteCaret();
    });
    area.addEventListener("keydown", ({ key }) => {
      this.#leaveChip();
      this.#lastKey = key;
    });
    area.addEventListener("pointerdown", () => {
      this.#lastKey = "";
    });
    area.addEventListener("input", () => this.#changed());
    area.addEventListener("paste", (event) => this.#onPaste(event));
    for (const kind of ["copy", "cut"]) area.addEventListener(kind, (event) => this.#onCopy(event));
    area.addEventListener("click", (event) => this.#onClick(event));
    area.addEventListener("beforeinput", (event) => {
      if (event.inputType.startsWith("format")) event.preventDefault();
    });
  }

  /** Strings and chips, in order, exactly as they stand. */
  get contents() {
    return piecesOf(this.area);
  }

  /** Replaces what the area holds. It does not take the focus. */
  set contents(pieces) {
    this.area.replaceChildren(...pieces.map(nodeFor));
    this.#caret = null;
    if (document.activeElement === this.area) this.#caretToEnd();
    this.#changed();
  }

  /** The contents as they are sent, with no white space at either end. */
  get pieces() {
    const pieces = this.contents;
    if (isText(pieces[0])) pieces[0] = pieces[0].replace(/^\s*\n|^\s+$/, "");
    if (isText(pieces.at(-1))) pieces[pieces.length - 1] = pieces.at(-1).trimEnd();
    return pieces.filter(Boolean);
  }

  get chips() {
    return this.pieces.filter((piece) => !isText(piece));
  }

  /** Inserts strings and chips at the caret, in order. */
  add(pieces) {
    for (const piece of pieces) {
      if (isText(piece)) this.write(piece);
      else this.#insertChip(piece);
    }
  }

  /** Inserts a chip at the caret for each File, and uploads it. */
  attach(files) {
    this.add([...files].map(newChip));
  }

  /** Puts a chip in place of some text, or at the caret if that text is not in one piece. */
  replace(text, chip) {
    this.focus();
    const nodes = document.createNodeIterator(this.area, NodeFilter.SHOW_TEXT);
    let node = nodes.nextNode();
    while (node && !node.data.includes(text)) node = nodes.nextNode();
    if (node) {
      const start = node.data.indexOf(text);
      getSelection().setBaseAndExtent(node, start, node, start + text.length);
    }
    this.#insertChip(chip);
  }

  /** Takes the focus, with the caret where it last was or else at the end. */
  focus() {
    const caret = this.#caret;
    this.area.focus();
    if (caret && this.area.contains(caret.startContainer)) {
      getSelection().setBaseAndExtent(caret.startContainer, caret.startOffset, caret.endContainer, caret.endOffset);
    } else {
      this.#caretToEnd();
    }
  }

  /** Inserts text at the caret. It goes in as HTML, because insertText takes minutes over a few thousand lines. */
  write(text) {
    this.#insert(text.replace(/\r\n?/g, "\n").replaceAll("&", "&amp;").replaceAll("<", "&lt;"));
  }

  /** Inserts words at the caret, with a space to keep them from any word before or after. Chinese and Japanese need none. */
  writeWords(text) {
    this.focus();
    const { startContainer, startOffset, endContainer, endOffset } = getSelection().getRangeAt(0);
    const before = new Range();
    const after = new Range();
    for (const range of [before, after]) range.selectNodeContents(this.area);
    before.setEnd(startContainer, startOffset);
    after.setStart(endContainer, endOffset);
    const gap = (left, right) => (SPACED.test(left.at(-1) ?? " ") && SPACED.test(right[0] ?? " ") ? " " : "");
    this.write(gap(String(before), text) + text + gap(text, String(after)));
  }

  /** Moves the caret to a point in the window, if that is in the area's text. */
  placeCaret(x, y) {
    const at = document.caretPositionFromPoint?.(x, y);
    const range = at ? new Range() : document.caretRangeFromPoint(x, y);
    if (at && this.area.contains(at.offsetNode)) range.setStart(at.offsetNode, at.offset);
    const inside =
      range && this.area.contains(range.startContainer) && !range.startContainer.parentElement.closest(".chip");
    if (inside) {
      this.area.focus();
      getSelection().collapse(range.startContainer, range.startOffset);
    }
  }

  #onCopy(event) {
    const pieces = piecesOf(getSelection().getRangeAt(0).cloneContents());
    if (pieces.every(isText)) return;
    event.preventDefault();
    copyPieces(pieces, event.clipboardData);
    if (event.type === "cut") document.execCommand("delete");
  }

  #onPaste(event) {
    event.preventDefault();
    const { files, types } = event.clipboardData;
    const text = event.clipboardData.getData("text/plain");
    // Spreadsheets and word processors put a picture of the selection beside its text.
    const isRichText = text.trim() && types.includes("text/html");
    const copied = copiedPieces(event.clipboardData);
    if (copied) this.add(copied);
    else if (files.length && !isRichText) this.attach(files);
    else this.write(text);
  }

  #onClick({ target }) {
    const node = target.closest(".chip");
    if (!node) return;
    if (target.closest(".remove")) {
      this.#remove(node);
      return;
    }
    const chip = chipOf(node);
    const others = this.chips.filter((other) => other !== chip);
    const question = this.pieces.filter(isText).join("");
    openChip(chip, { others, question, remove: () => this.#remove(node), closed: () => this.#focusAfter(node) });
  }

  /** Moves a caret that is inside a chip out, the way that it was going. Firefox's keys lead there, and typing stops. */
  #leaveChip() {
    const selection = getSelection();
    const { focusNode, isCollapsed } = selection;
    const chip = (focusNode?.closest ? focusNode : focusNode?.parentElement)?.closest("#composer .chip");
    if (!chip || document.activeElement !== this.area) return;
    const isBackwards = ["Home", "ArrowLeft", "ArrowUp", "PageUp"].includes(this.#lastKey);
    const offset = [...chip.parentNode.childNodes].indexOf(chip) + (isBackwards ? 0 : 1);
    if (isCollapsed) selection.collapse(chip.parentNode, offset);
    else selection.extend(chip.parentNode, offset);
  }

  #noteCaret() {
    const selection = getSelection();
    const inside =
      document.activeElement === this.area && selection.rangeCount && this.area.contains(selection.anchorNode);
    if (inside) this.#caret = selection.getRangeAt(0).cloneRange();
  }

  #select(node) {
    const at = [...node.parentNode.childNodes].indexOf(node);
    getSelection().setBaseAndExtent(node.parentNode, at, node.parentNode, at + 1);
  }

  #caretToEnd() {
    getSelection().selectAllChildren(this.area);
    getSelection().collapseToEnd();
  }

  /** Takes the focus, with the caret after a node if that is still there. */
  #focusAfter(node) {
    this.focus();
    if (!node.isConnected) return;
    this.#select(node);
    getSelection().collapseToEnd();
    this.#noteCaret();
  }

  #insert(html) {
    this.#noteCaret();
    this.focus();
    document.execCommand("insertHTML", false, html);
    this.#noteCaret();
  }

  #insertChip(chip) {
    const before = new Set(this.area.querySelectorAll(".chip"));
    this.#insert(nodeFor(chip).outerHTML);
    // Chromium leaves the caret inside the chip, where typing does nothing.
    const copies = [...this.area.querySelectorAll(`[data-chip="${chip.key}"]`)];
    this.#focusAfter(copies.find((node) => !before.has(node)) ?? copies.at(-1));
  }

  #remove(node) {
    this.area.focus();
    this.#select(node);
    document.execCommand("delete");
    node.remove(); // under an open dialog the area is inert, and the command does nothing
    this.#changed();
    emit("problem", "");
  }

  #changed() {
    const { chips } = this;
    for (const chip of chips) paint(chip);
    this.area.classList.toggle("filled", chips.length > 0 || this.area.textContent !== "");
    this.onChange();
    emit("draft");
  }
}
