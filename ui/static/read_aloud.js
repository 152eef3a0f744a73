// Reads a reply aloud. Only voices on this device are used, as the others send the text to their maker.

import { lastingStore } from "./browser_storage.js";
import { language, t } from "./language.js";
import { plainText } from "./reply_text.js";
import { emit, on } from "./state.js";

const PREFERENCE = "voice";
const VOICES_WAIT_MS = 1000;
/** The language that each script suggests. Japanese comes before Chinese, whose characters it also uses. */
const SCRIPTS = {
  ja: /[\p{sc=Hiragana}\p{sc=Katakana}]/u,
  ko: /\p{sc=Hangul}/u,
  zh: /\p{sc=Han}/u,
  ru: /\p{sc=Cyrillic}{3}/u,
  ar: /\p{sc=Arabic}/u,
  he: /\p{sc=Hebrew}/u,
  hi: /\p{sc=Devanagari}/u,
  th: /\p{sc=Thai}/u,
  el: /\p{sc=Greek}{3}/u,
};

/** The id of the reply that is being read. */
let reading = null;

const primary = (tag) => tag.toLowerCase().split(/[-_]/)[0];
const localVoices = () => (window.speechSynthesis?.getVoices() ?? []).filter((voice) => voice.localService);

/** Resolves to the local voices. A browser lists none until it has been asked once. */
async function loadedVoices() {
  if (window.speechSynthesis && !localVoices().length) {
    await new Promise((resolve) => {
      speechSynthesis.addEventListener("voiceschanged", resolve, { once: true });
      setTimeout(resolve, VOICES_WAIT_MS);
    });
  }
  return localVoices();
}

/** Returns the voice for a text, or nothing if none reads its script. The user's own choice comes first. */
function voiceFor(text, voices) {
  const chosen = voices.find((voice) => voice.voiceURI === lastingStore.get(PREFERENCE));
  const byScript = Object.keys(SCRIPTS).find((tag) => SCRIPTS[tag].test(text));
  const inLatinScript = [language, ...navigator.languages, "en"].map(primary).filter((tag) => !(tag in SCRIPTS));
  const rank = (voice) => 2 * navigator.languages.includes(voice.lang) + voice.default;
  const best = voices.toSorted((one, other) => rank(other) - rank(one));
  const suited = (byScript ? [byScript] : inLatinScript).flatMap((tag) =>
    best.filter((one) => primary(one.lang) === tag),
  );
  const isChosenSuited = chosen && (byScript ? primary(chosen.lang) === byScript : !(primary(chosen.lang) in SCRIPTS));
  return isChosenSuited ? chosen : (suited[0] ?? chosen);
}

function paint() {
  for (const button of document.querySelectorAll("[data-act=read-aloud]")) {
    button.ariaPressed = button.closest(".message").dataset.id === reading;
  }
}

function stop() {
  if (reading) speechSynthesis.cancel();
  reading = null;
  paint();
}

/** Starts to read a reply, or stops if it is being read. */
export async function readAloud(_button, message) {
  const { id } = message.dataset;
  const wasReading = reading === id;
  stop();
  if (wasReading) return;
  const text = plainText(message.querySelector(".body"));
  const voices = await loadedVoices();
  if (!voices.length) {
    throw new Error(
      t("This browser has no voice that works on your device. Add one in your system's speech settings."),
    );
  }
  const voice = voiceFor(text, voices);
  if (!voice) {
    throw new Error(t("No voice on your device speaks this language. Add one in your system's speech settings."));
  }
  stop();
  reading = id;
  paint();
  // Some browsers fall silent in the middle of a long utterance.
  const sentences = [...new Intl.Segmenter(language, { granularity: "sentence" }).segment(text)];
  for (const [at, { segment }] of sentences.entries()) {
    const utterance = Object.assign(new SpeechSynthesisUtterance(segment), { voice, lang: voice.lang });
    utterance.onend = () => {
      if (reading === id && at === sentences.length - 1) stop();
    };
    utterance.onerror = ({ error }) => {
      if (reading !== id || ["canceled", "interrupted"].includes(error)) return;
      stop();
      emit("problem", t("The browser could not read the reply aloud ({cause}).", { cause: error }));
    };
    speechSynthesis.speak(utterance);
  }
}

/** Fills the settings' list of voices, which is shown if there is a choice. */
export function mountVoices(select) {
  function fill() {
    const voices = localVoices();
    const options = voices.map((voice) => new Option(`${voice.name} (${voice.lang})`, voice.voiceURI));
    select.replaceChildren(select.options[0], ...options);
    select.selectedIndex = voices.findIndex((voice) => voice.voiceURI === lastingStore.get(PREFERENCE)) + 1;
    select.closest(".setting").hidden = voices.length < 2;
  }

  select.onchange = () => lastingStore.set(PREFERENCE, select.value || null);
  window.speechSynthesis?.addEventListener("voiceschanged", fill);
  window.addEventListener("pagehide", stop);
  on("opened", ({ drafts, messages }) => {
    if (drafts) fill();
    if (messages.some(({ id }) => id === reading))
      queueMicrotask(paint); // once the messages have been updated
    else stop();
  });
}
