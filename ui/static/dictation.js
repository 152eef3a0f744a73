// Dictation into the composer. The sound goes to this server's Whisper, and never to the browser's own service.

import { openDevice } from "./capture.js";
import { t } from "./language.js";
import { withProgress } from "./progress.js";
import { upload } from "./server.js";
import { attempt, emit, on } from "./state.js";
import { clock } from "./times.js";

/** Records until it is told to stop. `recording` resolves to the sound then. */
async function record() {
  const stream = await openDevice("microphone");
  const recorder = new MediaRecorder(stream);
  const recording = new Promise((resolve) => {
    recorder.ondataavailable = ({ data }) => {
      for (const track of stream.getTracks()) track.stop();
      resolve(new File([data], "dictation"));
    };
  });
  recorder.start();
  return { recording, stop: () => recorder.stop() };
}

class Dictation {
  /** The longest recording. It is 0 on a server with no Whisper. */
  seconds = 0;
  #button;
  #bar;
  #draft;
  /** Is aborted by Cancel. It is null between dictations. */
  #session = null;
  /** What the microphone, the bar's main button and Enter do next. */
  #next = null;

  constructor(button, bar, draft) {
    this.#button = button;
    this.#bar = bar;
    this.#draft = draft;
  }

  get isOn() {
    return this.#session !== null;
  }

  /** Begins, ends the listening, or sends again a recording whose sending failed. */
  advance() {
    return attempt(this.isOn ? () => this.#next?.() : () => this.#listen());
  }

  cancel() {
    this.#session?.abort();
    this.#session = null;
    this.#show("");
    this.#draft.focus();
  }

  #show(text, verb = "", next = null) {
    const [words, main] = this.#bar.children;
    this.#bar.hidden = !text;
    words.textContent = text;
    main.textContent = verb;
    main.hidden = !verb;
    this.#next = next;
    this.#button.ariaPressed = verb === t("Done");
  }

  async #listen() {
    this.#session = new AbortController();
    const { signal } = this.#session;
    const { recording, stop } = await record().catch((error) => {
      this.cancel();
      throw error;
    });
    if (signal.aborted) stop();
    signal.onabort = stop;
    const began = Date.now();
    const tick = () => {
      const seconds = Math.floor((Date.now() - began) / 1000);
      if (seconds >= this.seconds) stop();
      else if (!signal.aborted) this.#show(t("Listening… {time}", { time: clock(seconds) }), t("Done"), stop);
    };
    const ticking = setInterval(tick, 250);
    tick();
    emit("spoken", t("Listening"));
    const sound = await recording;
    clearInterval(ticking);
    if (!signal.aborted) await this.#write(sound, signal);
  }

  /** Puts a recording's words at the caret. If that fails, the recording is kept for another try. */
  async #write(sound, signal) {
    const tell = (text) => {
      if (!signal.aborted) this.#show(text || t("Writing it down…"));
    };
    tell("");
    try {
      const { text } = await withProgress("transcript", upload(sound, undefined, "dictation", signal), tell);
      this.cancel();
      if (text) this.#draft.writeWords(text);
      else emit("news", t("No words were heard. Check the microphone, and try again."));
      emit("spoken", text);
    } catch (error) {
      if (signal.aborted) return;
      this.#show(t("What you said is kept."), t("Try again"), () => this.#write(sound, signal));
      throw error;
    }
  }
}

export function mountDictation(button, bar, draft) {
  const dictation = new Dictation(button, bar, draft);
  const [, main, cancel] = bar.children;
  button.onclick = () => dictation.advance();
  main.onclick = () => dictation.advance();
  cancel.onclick = () => dictation.cancel();
  on("opened", ({ dictation_seconds: seconds }) => {
    dictation.seconds = seconds;
    button.hidden = !seconds;
  });
  return dictation;
}
