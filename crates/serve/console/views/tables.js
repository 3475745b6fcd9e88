// Any sink's table, by its name.

import { addressOf, asked, go } from "../address.js";
import { get } from "../api.js";
import { card, clock, el, empty, loading, name, plainly } from "../dom.js";
import { chooser, listing, searchBox } from "../listing.js";
import { Panel } from "../panel.js";
import { split } from "../split.js";
import { table } from "../table.js";

/** @typedef {{name: string, columns: {name: string, type: string}[]}} Table */

const NUMBERS = ["integer", "float", "decimal"];
const UNFILTERED = ["time", "json"];

/** @param {AbortSignal} signal */
export function tablesView(signal) {
  const panel = new Panel(signal, "Tables are");
  /** @type {Table[] | undefined} */
  let known;
  let refreshRows = () => {};
  /** @param {{rows: Table[]}} answer */
  const draw = ({ rows }) => {
    if (rows.length !== known?.length) refreshRows();
    known = rows;
    /** @param {Table} row */
    const link = (row) => el("a", { href: addressOf("tables", { table: row.name }) }, name(row.name));
    const list = table(rows, [["Table", link, "wide"]], {
      key: (row) => row.name,
      isChosen: (row) => row.name === asked("table"),
    });
    panel.show(rows.length ? list : empty("No tables", "“weir migrate” makes one for each ClickHouse sink."));
  };
  addEventListener(
    "hashchange",
    panel.poll(signal, () => get("tables"), draw),
    { signal },
  );
  return [
    split(signal, card("Tables", [panel.age], panel.element), {
      chosen: () => asked("table"),
      closed: { table: null, column: null, equals: null, cursor: null },
      open: (title, whileOpen) => {
        const rows = rowsCard(title, whileOpen, () => known);
        refreshRows = rows.refresh;
        return [rows.element];
      },
      isNarrow: true,
    }),
  ];
}

/** @param {string} title @param {AbortSignal} signal @param {() => Table[] | undefined} listed */
function rowsCard(title, signal, listed) {
  const column = chooser(signal, "column", "Column", [["", "Filter by…"]]);
  const equals = searchBox(signal, "equals", "Exact value");
  column.element.addEventListener("change", () => column.element.value || go({ equals: null }));
  const filters = () => {
    const [chosen, value] = [asked("column"), asked("equals")];
    return chosen && value ? { [`column.${chosen}`]: value } : {};
  };
  /** @param {Record<string, unknown>[]} rows */
  const draw = (rows) => {
    // The rows alone do not tell the order of the columns.
    const tables = listed();
    if (!tables) return loading();
    const columns =
      tables.find((known) => known.name === title)?.columns ??
      Object.keys(rows[0] ?? {}).map((heading) => ({ name: heading, type: "" }));
    column.offer(columns.filter(({ type }) => !UNFILTERED.includes(type)).map((known) => known.name));
    if (!rows.length) return empty("No rows");
    /** @param {Table["columns"][number]} known @returns {import("../table.js").Column<Record<string, unknown>>} */
    const shown = ({ name: heading, type }) => {
      const text = (/** @type {unknown} */ value) =>
        type === "time" && typeof value === "string" ? clock(value) : plainly(value);
      return [heading, (row) => text(row[heading]), NUMBERS.includes(type) ? "number" : ""];
    };
    return table(rows, columns.map(shown), { key: (row) => row });
  };
  const above = [el("div", { className: "bar" }, column.element, equals)];
  return listing(signal, {
    title,
    what: "Rows are",
    path: `tables/${encodeURIComponent(title)}`,
    filters,
    above,
    fedBy: "*",
    draw,
  });
}
