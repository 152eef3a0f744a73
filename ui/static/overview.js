// The editor's strip of all pages, and its timeline. Pressing a page or a frame overrules the question's choice.

import { t } from "./language.js";
import { preview } from "./server.js";
import { create } from "./state.js";
import { clock, tenthWithin } from "./times.js";

const BROWSED_FRAMES = 24;
const THUMBNAIL_SIDE = 128;
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
const ALL_OF = { page: t("All pages"), slide: t("All slides"), sheet: t("All sheets") };

const ascending = (one, other) => one - other;

/** Reads "1-3, 7", as the server writes it. */
function parsePages(text, count) {
  return [...text.matchAll(/(\d+)\s*([-–]\s*(\d*))?/g)].flatMap(([, first, dash, last]) => {
    const end = Math.min(dash ? Number(last || count) : Number(first), count);
    return Array.from({ length: end - first + 1 }, (_, at) => Number(first) + at);
  });
}

function writePages(numbers) {
  const runs = [];
  for (const number of numbers) {
    if (runs.at(-1)?.at(-1) === number - 1) runs.at(-1)[1] = number;
    else runs.push([number]);
  }
  return runs.map((run) => run.join("-")).join(", ");
}

export class Overview {
  #strip;
  #slider;
  #ticks;
  #add;
  #write;
  #file;
  /** The page numbers or the seconds that the model gets. */
  #given = new Set();
  #buttons = new Map();

  /** `write(field, text)` puts the user's choice into the form, and `look(time)` shows a frame large. */
  constructor(element, write, look) {
    this.#strip = element.querySelector(".places");
    this.#slider = element.querySelector("input");
    this.#ticks = element.querySelector(".ticks");
    this.#add = element.querySelector("[data-add]");
    this.#write = write;
    this.#slider.addEventListener("input", (event) => {
      event.stopPropagation(); // moving through the video changes no view
      this.#labelAdd();
    });
    this.#slider.onchange = () => look(this.#slider.valueAsNumber);
    this.#add.onclick = () => this.#toggle(this.#slider.valueAsNumber, true);
    element.querySelector("[data-unchoose]").onclick = () => write(this.#field, "");
    this.#strip.addEventListener("keydown", (event) => this.#move(event));
  }

  get #field() {
    return this.#file.kind === "video" ? "times" : "pages";
  }

  /** Shows a file's pages, or frames from all over it, with none marked. */
  open(file) {
    this.#file = file;
    this.#given.clear();
    this.#buttons.clear();
    this.#strip.replaceChildren();
    this.#strip.ariaLabel = file.kind === "video" ? t("All frames") : ALL_OF[file.unit];
    this.#slider.max = tenthWithin(file.duration, file);
    this.#slider.value = 0;
    this.#labelAdd();
    const frames = file.kind === "video" ? Math.min(BROWSED_FRAMES, Math.floor(file.duration)) : 0;
    const times = Array.from({ length: frames }, (_, at) => Math.floor((at * file.duration) / frames));
    this.#list([...times, ...Array.from({ length: file.pages }, (_, at) => at + 1)]);
  }

  /** Marks what the model gets, given as the `pages` or `times` of a view. */
  mark({ pages = "", times = [] }) {
    const isFirst = !this.#given.size;
    const seconds = times.map((time) => tenthWithin(time, this.#file));
    this.#given = new Set([...parsePages(pages, this.#file.pages), ...seconds]);
    this.#paint();
    const first = this.#strip.querySelector("[aria-pressed=true]");
    if (isFirst && first) this.#strip.scrollTo(first.offsetLeft - this.#strip.clientWidth / 3, first.offsetTop - 4);
  }

  #toggle(place, isWanted = !this.#given.has(place)) {
    if (isWanted) this.#given.add(place);
    else this.#given.delete(place);
    this.#paint();
    const places = [...this.#given].sort(ascending);
    this.#write(this.#field, this.#field === "times" ? places.map(clock).join(", ") : writePages(places));
  }

  #paint() {
    this.#list(this.#given);
    for (const [place, button] of this.#buttons) button.ariaPressed = this.#given.has(place);
    const tick = (time) => create("i", { style: `left:${(100 * time) / this.#file.duration}%` });
    this.#ticks.replaceChildren(...(this.#field === "times" ? [...this.#given].map(tick) : []));
  }

  /** Adds a button for each place that has none, in order. The others stay, as one may have the focus. */
  #list(places) {
    for (const place of places) {
      if (this.#buttons.has(place)) continue;
      const later = this.#field === "times" ? [...this.#buttons.keys()].filter((other) => other > place) : [];
      const button = this.#button(place);
      this.#strip.insertBefore(button, this.#buttons.get(Math.min(...later)) ?? null);
      this.#buttons.set(place, button);
    }
  }

  #button(place) {
    const isFrame = this.#field === "times";
    const src = preview(this.#file, { side: THUMBNAIL_SIDE, [isFrame ? "time" : "page"]: place });
    const picture = create("img", { loading: "lazy", alt: "", src });
    const label = create("span", {}, isFrame ? clock(place) : String(place));
    const button = create("button", { type: "button", tabIndex: this.#buttons.size ? -1 : 0 }, picture, label);
    button.ariaPressed = false;
    button.onclick = () => this.#toggle(place);
    return button;
  }

  #labelAdd() {
    this.#add.textContent = t("Add {time}", { time: clock(this.#slider.valueAsNumber) });
  }

  /** Moves the focus along the strip, which is one stop for the Tab key. */
  #move(event) {
    if (!(event.key in STEPS)) return;
    event.preventDefault();
    const buttons = [...this.#strip.children];
    const at = Math.min(Math.max(buttons.indexOf(event.target) + STEPS[event.key], 0), buttons.length - 1);
    for (const button of buttons) button.tabIndex = button === buttons[at] ? 0 : -1;
    buttons[at].focus();
  }
}
