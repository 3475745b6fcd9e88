// Tables. Tab stops at one row's link, and the arrow keys move between rows.

import { el } from "./dom.js";
import { focusOn } from "./patch.js";

/** @template Row @typedef {[heading: string, cell: (row: Row) => import("./dom.js").Child, className?: string]} Column */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {{key: (row: Row) => unknown, isChosen?: (row: Row) => boolean}} options
 */
export function table(rows, columns, { key, isChosen = () => false }) {
  const headings = columns.map(([heading, , className = ""]) => el("th", { className }, heading));
  const stop = rows.find(isChosen) ?? rows[0];
  const lines = rows.map((row) => {
    const cells = columns.map(([heading, content, className = ""]) => {
      const cell = el("td", { className }, content(row) || null);
      cell.dataset.label = heading;
      return cell;
    });
    const line = el("tr", { className: isChosen(row) ? "chosen" : "" }, ...cells);
    line.dataset.key = JSON.stringify(key(row));
    for (const link of line.querySelectorAll("a")) link.tabIndex = row === stop ? 0 : -1;
    return line;
  });
  const head = el("thead", {}, el("tr", {}, ...headings));
  return el("div", { className: "scroll" }, el("table", {}, head, el("tbody", {}, ...lines)));
}

addEventListener("keydown", (event) => {
  const row = event.target instanceof Element ? event.target.closest("tbody tr") : null;
  const other = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
  if (!other) return;
  event.preventDefault();
  focusOn(other);
  other.scrollIntoView({ block: "nearest" });
});
