// Has the server index long files while the user types, and shows how far that has come.

import { tabStore } from "./browser_storage.js";
import { t } from "./language.js";
import { withProgress } from "./progress.js";
import { call } from "./server.js";
import { emit } from "./state.js";

const RETRY_MS = 3000;
const STOPPED = "stopped indexing";

/** Indexes one file at a time. The server works only while the page waits, and keeps what it has done. */
export class Indexing {
  #line;
  #label;
  #button;
  #remeasure;
  /** The files that the gauge last found unindexed, each with its view. */
  #due = [];
  #running = null;

  /** `remeasure` asks for the gauge again, which leads to `update`. */
  constructor(line, remeasure) {
    this.#line = line;
    [this.#label, this.#button] = line.children;
    this.#remeasure = remeasure;
    this.#button.onclick = () => {
      tabStore.set(STOPPED, this.#running ? this.#due.map(({ file }) => file.id) : null);
      this.update(this.#due);
    };
  }

  /** Starts on the first of these files that the user has not stopped, and drops work on any other. */
  update(due) {
    this.#due = due;
    const stopped = tabStore.get(STOPPED) ?? [];
    const next = due.find(({ file }) => !stopped.includes(file.id));
    const key = JSON.stringify(next);
    if (this.#running?.key !== key) {
      this.#running?.abort.abort();
      this.#running = next ? { key, abort: new AbortController() } : null;
      if (next) this.#run(next, this.#running);
    }
    this.#line.hidden = !due.length;
    this.#button.textContent = next ? t("Stop indexing") : t("Resume indexing");
    if (due.length && !next)
      this.#label.textContent = t("Questions search only part of {name}.", { name: due[0].file.name });
  }

  async #run({ file, view }, running) {
    const tell = (progress) => {
      if (this.#running !== running) return;
      const doing = progress || t("Indexing {name}", { name: file.name });
      this.#label.textContent = `${doing} · ${t("You can ask now, from what is ready.")}`;
    };
    tell("");
    try {
      const notices = call("index", { parts: [{ media: file.id, view }] }, running.abort.signal);
      const said = (await withProgress("index", notices, tell)).join(" ");
      if (said) emit("news", said);
    } catch (error) {
      if (error.name === "AbortError") return;
      if (error.status) {
        tabStore.set(STOPPED, [...(tabStore.get(STOPPED) ?? []), file.id]);
        emit("problem", error.message);
      } else {
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS)); // a proxy may cut a long request off
      }
    }
    if (this.#running !== running) return;
    this.#running = null;
    this.#line.hidden = true;
    this.#remeasure();
  }
}
