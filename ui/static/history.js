// The list of conversations.

import { closeCoveringDrawers, setView } from "./header.js";
import { show } from "./server.js";
import { attempt, create, on } from "./state.js";

export function mount({ element }) {
  const list = element.querySelector("#history");
  on("opened", ({ history, conversation }) => {
    const focused = list.contains(document.activeElement) && document.activeElement.dataset.id;
    list.replaceChildren(
      ...history.map(({ id, title }) => {
        const button = create("button", { type: "button", title, dir: "auto", ariaCurrent: id === conversation ? "page" : null }, title);
        button.dataset.id = id;
        button.onclick = () => attempt(() => show("open", { conversation: id }).then(() => (setView("chat"), closeCoveringDrawers())));
        return create("li", {}, button);
      }),
    );
    if (focused) list.querySelector(`[data-id="${focused}"]`)?.focus();
  });
}
