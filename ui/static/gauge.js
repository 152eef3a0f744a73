// The gauge of how much of the model's context the conversation and the draft take up.

import { annotate } from "./chips.js";
import { asParts } from "./draft.js";
import { Indexing } from "./indexing.js";
import { formatNumber, t } from "./language.js";
import { call } from "./server.js";
import { isText, on, state } from "./state.js";

const AFTER_TYPING_MS = 300;
const AFTER_ATTACHING_MS = 100;

function paint(gauge, { used, context, overflows, awaits_transcript: awaitsTranscript }) {
  const [meter, label] = gauge.children;
  const isEstimate = state.model?.able?.remote;
  meter.max = context;
  meter.value = used;
  const amount = `${isEstimate ? "≈ " : ""}${formatNumber(used)}${awaitsTranscript ? "+" : ""}`;
  label.textContent = `${amount} / ${formatNumber(context)}`;
  gauge.classList.toggle("warning", overflows);
  const hints = [t("Tokens of context in use, with your draft.")];
  if (isEstimate) hints.push(t("An estimate: only the engine knows its model's tokens."));
  if (awaitsTranscript) hints.push(t("A transcript of the sound comes on top."));
  if (overflows) hints.push(t("The oldest files, then the oldest messages, will be left out."));
  gauge.title = hints.join(" ");
}

/** Keeps the gauge, the chips' notes and the indexing up to date. `editedId()` names the message being edited. */
export function mountGauge(gauge, indexingLine, draft, editedId) {
  const indexing = new Indexing(indexingLine, measure);
  let timer;
  let isMeasuring = false;
  let isStale = false;
  let lastFiles = "";
  let measuring = new AbortController();

  /** Asks the server for the figures. One request runs at a time, and a change meanwhile leads to another. */
  async function measure() {
    if (state.view !== "chat") return; // the panel holds another view's settings
    if (isMeasuring) {
      isStale = true;
      return;
    }
    isMeasuring = true;
    measuring = new AbortController();
    const { signal } = measuring;
    const pieces = draft.pieces.filter((piece) => isText(piece) || piece.file);
    // A draft that cannot be measured cannot be sent either, and sending says why.
    const body = { parts: asParts(pieces), message: editedId() };
    const found = await call("gauge", body, signal).catch(() => null);
    if (!signal.aborted) gauge.hidden = !found?.used;
    if (found) {
      paint(gauge, found);
      indexing.update(found.unindexed);
      const chips = pieces.filter((piece) => piece.file);
      for (const [at, chip] of chips.entries()) {
        if (found.seen[at]) annotate(chip, found.seen[at]);
      }
    }
    isMeasuring = false;
    if (isStale) {
      isStale = false;
      measure();
    }
  }

  function measureSoon() {
    clearTimeout(timer);
    timer = setTimeout(measure, AFTER_TYPING_MS);
  }

  on("draft", () => {
    const files = JSON.stringify(draft.chips.map((chip) => [chip.file?.id, chip.view]));
    if (files === lastFiles) {
      measureSoon();
      return;
    }
    lastFiles = files;
    measuring.abort();
    // Measuring also starts the model on the files, so typing must not put it off.
    setTimeout(measure, AFTER_ATTACHING_MS);
  });
  on("opened", ({ running }) => {
    if (!running) measureSoon();
  });
  on("model", ({ loading }) => {
    if (!loading) measureSoon();
  });
  on("setting", measureSoon);
  on("view", measureSoon);
}
