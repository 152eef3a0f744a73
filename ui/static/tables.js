// A table in a reply, for a spreadsheet.

import { plainText } from "./reply_text.js";
import { create } from "./state.js";

const FORMULA = /^\s*[=+\-@＝＋－＠]/;
/** A signed amount, or a dash that stands for none. These start as a formula does, and cannot run. */
const AMOUNT = /^[-+]?\p{Sc}?[\d.,\s]*[%\p{Sc}]?$/u;
/** Without this, Excel reads a file in the system's old encoding. */
const BYTE_ORDER_MARK = "\ufeff";

/** Puts an apostrophe before text that starts like a formula, so that no spreadsheet runs it. */
const asText = (cell) => (FORMULA.test(cell) && !AMOUNT.test(cell) ? `'${cell}` : cell);

const rowsOf = (table) => [...table.rows].map((row) => [...row.cells].map((cell) => asText(plainText(cell))));

/** Joins cells and rows. A cell is quoted if it has any separator that a spreadsheet may split at. */
function delimited(rows, separator, needsQuotes) {
  const written = (cell) => (needsQuotes.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  return rows.map((row) => `${row.map(written).join(separator)}\r\n`).join("");
}

export const asCsv = (table) => BYTE_ORDER_MARK + delimited(rowsOf(table), ",", /[",;\t\n]/);

/** Returns a table as the clipboard takes it: tab-separated `text` for a spreadsheet, and `html` for a document. */
export function forClipboard(table) {
  const rows = rowsOf(table);
  const rowOf = (cells, at) => create("tr", {}, ...cells.map((cell) => create(at ? "td" : "th", { innerText: cell })));
  return { text: delimited(rows, "\t", /["\t\n]/), html: create("table", {}, ...rows.map(rowOf)).outerHTML };
}
