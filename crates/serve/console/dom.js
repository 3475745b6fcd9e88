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

/** @param {number} share */
export function meter(share) {
  const filled = el("span");
  filled.style.width = `${share * 100}%`;
  return el("span", { className: "meter" }, filled);
}

/** @param {string} label @param {Partial<HTMLInputElement>} properties */
export const field = (label, properties) =>
  el("input", { placeholder: label, ariaLabel: label, ...properties });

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

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${count(Math.round(seconds / 3600))} h`;
}

/** A value of any column. @param {unknown} value */
export const plainly = (value) =>
  value === null ? "–" : typeof value === "string" ? value : JSON.stringify(value);
