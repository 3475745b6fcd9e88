// A card of rows that the server filters, pages and exports as the address says.

import { addressWith, asked, go, watch } from "./address.js";
import { exportButton, get } from "./api.js";
import { card, count, el } from "./dom.js";
import { Panel } from "./panel.js";
import { focusOn, show } from "./patch.js";

/** @import {Page, Parameters} from "./api.js" */

export const FIRST_PAGE = { page: null, cursor: null };

/**
 * With `most`, it shows only the first rows. `draw` is called again when the address changes.
 * @template Row
 * @param {AbortSignal} signal
 * @param {{title: string, what: string, path: string, filters?: () => Parameters, tools?: Node[], above?: Node[],
 *   most?: number, fedBy?: string, draw: (rows: Row[]) => Node}} options
 */
export function listing(
  signal,
  { title, what, path, filters = () => ({}), tools = [], above = [], most, fedBy, draw },
) {
  const panel = new Panel(signal, what, { fedBy });
  const [total, pager] = [
    el("span", { className: "badge", hidden: true }),
    el("div", { className: "bar pager" }),
  ];
  const limit = most ?? 50;
  /** @type {Page<Row> | undefined} */
  let shown;
  let refresh = async () => {};
  /** @param {Page<Row>} page */
  const drawPage = (page) => {
    const lastPage = Math.max(1, Math.ceil((page.total ?? Infinity) / limit));
    // Others have emptied it.
    if (!most && Number(asked("page")) > lastPage)
      return location.replace(addressWith({ page: String(lastPage) }));
    shown = page;
    panel.show(draw(page.rows));
    Object.assign(total, { hidden: page.total === undefined, textContent: count(page.total ?? 0) });
    if (!most) show(pager, ...pageLinks(page, lastPage));
  };
  const wanted = () => ({
    ...filters(),
    limit,
    ...(most ? {} : { page: asked("page"), cursor: asked("cursor") }),
  });
  watch(signal, wanted, (parameters, whileWanted) => {
    [shown, total.hidden] = [undefined, true];
    panel.reset();
    if (pager.contains(document.activeElement)) {
      focusOn(panel.element);
      panel.element.parentElement?.scrollIntoView({ block: "nearest" });
    }
    refresh = panel.poll(whileWanted, () => get(path, parameters), drawPage);
  });
  addEventListener("hashchange", () => shown && panel.isRead && drawPage(shown), { signal });
  const download = !most && exportButton(() => [path, filters()]);
  return {
    element: card(title, [total, panel.age, ...tools, download], ...above, panel.element, pager),
    rows: () => shown?.rows ?? [],
    refresh: () => refresh(),
  };
}

/** @param {Page<unknown>} page @param {number} lastPage */
function pageLinks({ total, next_cursor: cursor }, lastPage) {
  /** @param {string} label @param {import("./address.js").Changes} changes */
  const link = (label, changes) => el("a", { className: "button", href: addressWith(changes) }, label);
  if (total === undefined)
    return [
      asked("cursor") && link("First page", FIRST_PAGE),
      cursor && link("Next page", { cursor }),
    ].filter((part) => part instanceof HTMLElement);
  const page = Number(asked("page") ?? 1);
  return [
    lastPage > 1 && el("span", { className: "muted" }, `Page ${count(page)} of ${count(lastPage)}`),
    page > 1 && link("Previous page", { page: String(page - 1) }),
    page < lastPage && link("Next page", { page: String(page + 1) }),
  ].filter((part) => part instanceof HTMLElement);
}

/** A box for one parameter of the address. @param {AbortSignal} signal @param {string} parameter @param {string} label */
export function searchBox(signal, parameter, label) {
  const box = el("input", { type: "search", className: "grow", placeholder: label, ariaLabel: label });
  box.onchange = () => go({ [parameter]: box.value.trim() || null, ...FIRST_PAGE });
  box.oninput = () => box.value || go({ [parameter]: null, ...FIRST_PAGE });
  watch(
    signal,
    () => asked(parameter) ?? "",
    (value) => Object.assign(box, { value }),
  );
  return box;
}

/**
 * A choice for one parameter of the address. The first of `fixed` is the default.
 * @param {AbortSignal} signal @param {string} parameter @param {string} label
 * @param {[value: string, label: string][]} fixed
 * @param {() => import("./address.js").Changes} along What else changes with it.
 */
export function chooser(signal, parameter, label, fixed, along = () => FIRST_PAGE) {
  const element = el("select", { ariaLabel: label });
  /** @type {string[]} */
  let offered = [];
  const value = () => asked(parameter) ?? fixed[0]?.[0] ?? offered[0] ?? "";
  const draw = () => {
    const choices = new Map(fixed);
    for (const other of [...offered, value()]) if (!choices.has(other)) choices.set(other, other);
    show(element, ...[...choices].map(([value, text]) => el("option", { value }, text)));
    if (element.value !== value()) element.value = value();
  };
  element.onchange = () => go({ ...along(), [parameter]: element.value || null });
  watch(signal, value, draw);
  /** @param {string[]} values */
  const offer = (values) => {
    offered = [...new Set([...offered, ...values])].sort((a, b) =>
      a.localeCompare(b, "en", { numeric: true }),
    );
    draw();
  };
  const forget = () => {
    offered = [];
    draw();
  };
  return { element, value, offer, forget };
}
