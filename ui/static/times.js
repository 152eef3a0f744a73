// Times as people read and type them.

import { t } from "./language.js";

/** Formats seconds as minutes and seconds, such as 1:23.5. */
export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  const rest = (tenths % 600) / 10;
  return `${Math.floor(tenths / 600)}:${rest < 10 ? "0" : ""}${rest}`;
}

/** Reads a time such as 1:23 or 83 as seconds. An empty one is null. */
export function parseTime(text) {
  if (!text.trim()) return null;
  if (!/^\d+(:\d+){0,2}([.,]\d+)?$/.test(text.trim()))
    throw new Error(t('"{text}" is not a time. Write it like 1:23 or 83.', { text }));
  const parts = text.replace(",", ".").split(":");
  return parts.reduce((sum, part) => sum * 60 + Number(part), 0);
}

/** Reads a list such as "0:12, 1:30". */
export function parseTimes(text) {
  const entries = text.split(/[,;\s]+/).filter(Boolean);
  return entries.map(parseTime);
}

/** Rounds a frame's time up to the tenth that a field shows, within its video. Down would be the frame before. */
export const tenthWithin = (seconds, file) =>
  Math.min(Math.ceil(seconds * 10 - 0.01), Math.floor(file.duration * 10)) / 10 || 0;
