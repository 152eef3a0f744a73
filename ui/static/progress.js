// How far the server has come with slow work that the page is waiting for.

import { t } from "./language.js";
import { call } from "./server.js";

const POLL_MS = 700;

function describe({ label, fraction }) {
  return fraction === null
    ? `${label}…`
    : t("{doing}: {percent}%", { doing: label, percent: Math.round(fraction * 100) });
}

/** Awaits `work`, and meanwhile gives `tell` a line on this `kind` of work (see turns/workers.py), and at last "". */
export async function withProgress(kind, work, tell) {
  let isDone = false;
  let timer;

  async function poll() {
    const all = await call("progress").catch(() => ({}));
    if (isDone) return;
    if (all[kind]) tell(describe(all[kind]));
    timer = setTimeout(poll, POLL_MS);
  }

  timer = setTimeout(poll, POLL_MS);
  try {
    return await work;
  } finally {
    isDone = true;
    clearTimeout(timer);
    tell("");
  }
}
