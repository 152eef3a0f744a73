// The dialog for one conversation: rename, pin, export, publish and delete.

import { copy } from "./actions.js";
import { confirmed } from "./dialogs.js";
import { saveExport } from "./exporting.js";
import { t } from "./language.js";
import { withProgress } from "./progress.js";
import { call, root, show } from "./server.js";
import { attempt, emit, guarded, showText, state } from "./state.js";

/** The saving of a title that was typed before the dialog closed. The dialog opens again only after it. */
let closing = Promise.resolve();

/** Opens the dialog for a conversation's id. With null, it only offers to export them all. */
export async function manage(conversation) {
  const dialog = document.querySelector("#manage");
  const find = (selector) => dialog.querySelector(selector);
  const title = find("[name=title]");
  const address = find("[name=link]");
  const status = find("[role=status]");
  let storedTitle = "";

  /** Returns the last message on show, if this is the open conversation. The tab may be looking at any branch. */
  const through = () => (conversation && conversation === state.conversation ? state.leaf : "");

  /** Makes a call that changes the conversation, and has the list of conversations reloaded. */
  async function change(name, args) {
    await call(name, { conversation, ...args });
    emit("history");
  }

  async function rename() {
    const text = title.value;
    await change("rename", { text });
    storedTitle = text;
    emit("renamed", { conversation, title: text.trim() });
  }

  /** Stores a title that has been typed but not sent. An emptied box leaves the title as it was. */
  async function keepTitle() {
    if (conversation && title.value.trim() && title.value !== storedTitle) await rename();
  }

  /** Makes a button store the title and then do `work`. A failure is shown in the dialog. */
  function onPress(button, work) {
    button.onclick = () => guarded(dialog, () => keepTitle().then(work));
  }

  async function fill() {
    const details = await call("details", { conversation, through: through() });
    const { link, pinned } = details;
    address.value = link ? new URL(`../../shared/${link.token}`, root) : "";
    for (const part of [address, find("[data-copy]"), find("[data-revoke]")]) part.hidden = !link;
    find("[data-publish]").textContent = link ? t("Update the link") : t("Publish a link");
    find("[data-publish]").hidden = Boolean(link?.is_current);
    find("[data-readers]").textContent = details.needs_login
      ? t(
          "Anyone who has it, and has a login here, can read the title and the messages as they are now, and continue in a copy.",
        )
      : t(
          "Anyone who has it, and can reach this server, can read the title and the messages as they are now, and continue in a copy.",
        );
    find("[data-pin]").textContent = pinned ? t("Unpin") : t("Pin");
    onPress(find("[data-pin]"), async () => {
      await change("pin", { confirmed: !pinned });
      dialog.close();
    });
    return details;
  }

  async function exportAs(button) {
    const query = { format: button.dataset.format, conversation: conversation ?? "", through: through() };
    const tell = (text) => showText(status, text);
    button.ariaBusy = "true";
    try {
      tell(await withProgress("export", saveExport(query), tell));
    } finally {
      button.ariaBusy = null;
    }
  }

  async function remove() {
    await change("delete");
    storedTitle = title.value;
    dialog.close();
    if (conversation === state.conversation) await attempt(() => show("open", { conversation: null }));
  }

  await closing;
  find("h2").textContent = conversation ? t("Conversation") : t("All conversations");
  for (const part of dialog.querySelectorAll("[data-one]")) part.hidden = !conversation;
  for (const button of dialog.querySelectorAll("[data-format]")) onPress(button, () => exportAs(button));
  find("form").onsubmit = (event) => {
    event.preventDefault();
    guarded(dialog, () => rename().then(() => dialog.close()));
  };
  onPress(find("[data-publish]"), async () => {
    await change("publish", { through: through() });
    await fill();
    find("[data-copy]").focus();
  });
  onPress(find("[data-revoke]"), async () => {
    await change("revoke");
    await fill();
    find("[data-publish]").focus();
  });
  find("[data-copy]").onclick = ({ target }) => guarded(dialog, () => copy(target, address.value));
  find("[data-delete]").onclick = async () => {
    if (
      await confirmed(t("Delete “{title}”, with its branches, files and draft?", { title: storedTitle }), t("Delete"))
    )
      guarded(dialog, remove);
  };
  dialog.onclose = () => {
    closing = keepTitle().catch((error) =>
      emit("problem", t("“{title}” was not saved. {reason}", { title: title.value, reason: error.message })),
    );
  };
  if (conversation) storedTitle = (await fill()).title;
  title.value = storedTitle;
  find(".problem").hidden = true;
  showText(status, "");
  dialog.showModal();
  if (!conversation) find("[data-format]").focus();
  // On a phone, the keyboard would cover the dialog.
  if (conversation && matchMedia("(hover: hover)").matches) {
    title.focus();
    title.select();
  }
}
