// Fetches an export, saves it, and says what it left out.

import { t } from "./language.js";
import { ACCOUNT_HEADER, root } from "./server.js";
import { emit, save, state } from "./state.js";

/** Saves an export, and resolves to the lines on what it lacks. It is fetched, so that a refusal can be shown. */
export async function saveExport(query, route = "export") {
  const headers = { [ACCOUNT_HEADER]: state.account };
  const answer = await fetch(new URL(`${route}?${new URLSearchParams(query)}`, root), { headers }).catch(() => null);
  if (!answer) throw new Error(t("The server cannot be reached. Try again when it is back."));
  if (answer.status === 401) emit("logged-out");
  if (!answer.ok) {
    const refusal = await answer.json().catch(() => ({}));
    throw new Error(refusal.error ?? t("The export failed (HTTP {status}).", { status: answer.status }));
  }
  const [, encodedName] = answer.headers.get("content-disposition").split("''");
  const name = decodeURIComponent(encodedName);
  save(name, await answer.blob());
  const leftOut = decodeURIComponent(answer.headers.get("x-left-out") ?? "");
  return [t("Saved {name}.", { name }), leftOut].filter(Boolean).join("\n");
}
