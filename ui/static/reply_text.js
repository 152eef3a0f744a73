// The words of a reply, or of a part of one, as plain text.

const ENDS_A_LINE = "p, li, tr, pre, br, h1, h2, h3, h4, h5, h6";

/** Returns an element's text without its buttons' labels. A formula is its TeX, and each block is a line. */
export function plainText(element) {
  const copy = element.cloneNode(true);
  for (const bar of copy.querySelectorAll(".bar")) bar.remove();
  for (const formula of copy.querySelectorAll(".maths")) formula.replaceWith(formula.dataset.tex);
  for (const cell of copy.querySelectorAll(":is(td, th):not(:last-child)")) cell.append(", ");
  for (const row of copy.querySelectorAll("tr")) row.replaceChildren(...row.children);
  for (const block of copy.querySelectorAll(ENDS_A_LINE)) block.after("\n");
  return copy.textContent.replace(/\n+/g, "\n").trim();
}
