// Ties the composer to the saved draft of the conversation on show, which may be an edit of an earlier message.

import { storedChip } from "./chips.js";
import { confirmed } from "./dialogs.js";
import { t } from "./language.js";
import { call } from "./server.js";
import { isText, on } from "./state.js";

/** Returns a value that is the same for the same words and files. */
function fingerprint(pieces) {
  const words = pieces.map((piece) => (isText(piece) ? piece : JSON.stringify([piece.file?.id, piece.view])));
  return words.join("").trim();
}

export class Writing {
  /** The SavedDraft that the composer shows. It is null while a conversation is being opened. */
  saved = null;
  #draft;
  #banner;
  /** The SavedDraft of the conversation that is, or was last, on show. */
  #latest = null;

  /** `banner` says that an edit is under way. */
  constructor(draft, banner) {
    this.#draft = draft;
    this.#banner = banner;
    draft.onChange = () => this.#save();
    banner.lastChild.onclick = () => this.cancelEdit();
    on("chat-draft", (saved) => this.#show(saved));
    on("leaving", () => this.#putAway());
    on("arrived", () => {
      if (this.#latest) this.#show(this.#latest); // if the opening failed, this brings the old draft back
    });
    on("edit", (request) => this.#beginEdit(request));
  }

  /** Empties the composer, and awaits `send`. The draft stays saved meanwhile, and comes back if that fails. */
  async sendWith(send) {
    const { saved } = this;
    saved.sending = this.#draft.contents;
    this.#draft.contents = [];
    try {
      await send();
      this.#putInFront(saved, saved.edit?.setAside ?? [], null);
    } catch (error) {
      this.#putInFront(saved, saved.sending, saved.edit);
      throw error;
    }
  }

  /** Ends the edit, if there is one, and brings back what was being written before. It asks before it drops changes. */
  async cancelEdit() {
    const { saved } = this;
    if (!saved?.edit || !(await this.#mayDropEdit())) return;
    saved.pieces = [];
    this.#putInFront(saved, saved.edit.setAside, null);
    this.#draft.focus();
  }

  async #beginEdit({ id, isReply, pieces }) {
    const { saved } = this;
    if (!saved || (saved.edit && saved.edit.message !== id && !(await this.#mayDropEdit()))) return;
    if (saved.edit?.message !== id) {
      const setAside = saved.edit?.setAside ?? saved.pieces;
      saved.pieces = [];
      const original = pieces.map((piece) => (isText(piece) ? piece : storedChip(piece)));
      this.#putInFront(saved, original, { message: id, isReply, setAside });
    }
    this.#draft.focus();
  }

  async #mayDropEdit() {
    const { edit, pieces } = this.saved;
    const original = await call("source", { message: edit.message }).catch(() => null);
    if (original && fingerprint(original) === fingerprint(pieces)) return true;
    return confirmed(t("Discard your changes to the message?"), t("Discard"));
  }

  /** Puts pieces at the start of a saved draft, which may not be on show, and sets its edit. */
  #putInFront(saved, pieces, edit) {
    Object.assign(saved, { pieces: [...pieces, ...saved.pieces], sending: [], edit });
    if (saved === this.saved) this.#paint();
    saved.changed();
  }

  #save() {
    if (!this.saved) return;
    this.saved.pieces = this.#draft.contents;
    this.saved.changed();
  }

  #putAway() {
    if (!this.saved) return;
    this.saved = null;
    this.#paint();
  }

  /** Shows a saved draft, followed by anything that was typed while it was on its way. */
  #show(saved) {
    this.#latest = saved;
    if (saved === this.saved) return;
    if (!this.saved) saved.pieces = [...saved.pieces, ...this.#draft.contents];
    this.saved = saved;
    this.#paint();
    saved.changed();
  }

  #paint() {
    const { pieces = [], edit } = this.saved ?? {};
    // Leaving the same contents alone keeps the caret, the undo history and a word that an input method is composing.
    const shown = this.#draft.contents;
    if (pieces.length !== shown.length || pieces.some((piece, at) => piece !== shown[at]))
      this.#draft.contents = pieces;
    this.#banner.hidden = !edit;
    this.#banner.firstChild.textContent = edit?.isReply
      ? t("Editing the reply. The old one stays, on its own branch.")
      : t("Editing your message. The old one stays, on its own branch.");
  }
}
