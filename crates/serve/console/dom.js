// Builds elements. Strings always become text, never markup.

/** @typedef {Node | string | null | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** @param {string} title @param {Child[]} tools @param {Child[]} body */
export function card(title, tools, ...body) {
  const bar = el("div", { className: "bar" }, el("h2", {}, title), ...tools);
  return el("section", { className: "card" }, bar, ...body);
}

/** @param {string} text @param {"good" | "warn" | "bad" | ""} tone */
export const badge = (text, tone = "") => el("span", { className: `badge ${tone}` }, text);

/** Text that came from an event. @param {string} text */
export const name = (text) => el("span", { className: "name", title: text }, text);

/** @param {string} title @param {string} hint */
export function empty(title, hint = "") {
  return el("div", { className: "state" }, el("strong", {}, title), el("span", { className: "muted" }, hint));
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} title @param {unknown} error */
export function failure(title, error) {
  return Object.assign(empty(title, messageOf(error)), { className: "state bad", role: "alert" });
}

export const loading = () => empty("", "Loading…");

/**
 * @template Row
 * @param {Row[]} rows
 * @param {[heading: string, cell: (row: Row) => Child, className?: string][]} columns
 * @param {(row: Row) => boolean} isChosen
 */
export function table(rows, columns, isChosen = () => false) {
  const head = el(
    "tr",
    {},
    ...columns.map(([heading, , className = ""]) => el("th", { className }, heading)),
  );
  const lines = rows.map((row) => {
    const cells = columns.map(([, cell, className = ""]) => el("td", { className }, cell(row)));
    return el("tr", { className: isChosen(row) ? "chosen" : "" }, ...cells);
  });
  return el(
    "div",
    { className: "scroll" },
    el("table", {}, el("thead", {}, head), el("tbody", {}, ...lines)),
  );
}

/**
 * Changes only the nodes that differ, so that a refresh takes away no focus, selection or click.
 * @param {Element} parent @param {Node} content
 */
export function show(parent, content) {
  patch(parent, [content]);
}

/** @param {Node} parent @param {Node[]} wanted */
function patch(parent, wanted) {
  const present = [...parent.childNodes];
  for (const surplus of present.slice(wanted.length)) surplus.remove();
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.appendChild(node);
    else if (old.isEqualNode(node)) return;
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patch(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
}

/** @param {string} ariaLabel @param {[value: string, label: string][]} choices */
export function select(ariaLabel, choices) {
  return el("select", { ariaLabel }, ...choices.map(([value, label]) => el("option", { value }, label)));
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/** Some pairs trade at 1e-10, so digits are counted from the first that matters. @param {number} number */
export const price = (number) =>
  number.toLocaleString("en-US", { minimumSignificantDigits: 7, maximumSignificantDigits: 7 });

/** With its date unless that is today. @param {string} time */
export function clock(time) {
  const isToday = time.slice(0, 10) === new Date().toISOString().slice(0, 10);
  return time.slice(isToday ? 11 : 0, 19).replace("T", " ");
}
