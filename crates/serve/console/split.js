// A list with one of its entries open: beside it, or on a narrow screen in its place.

import { addressWith, go, watch } from "./address.js";
import { el } from "./dom.js";
import { focusOn } from "./patch.js";

/**
 * The focus goes into an entry that opens, and back to its row when it closes.
 * @template Chosen
 * @param {AbortSignal} signal @param {HTMLElement} list
 * @param {{chosen: () => Chosen | null, closed: import("./address.js").Changes,
 *   open: (chosen: Chosen, signal: AbortSignal) => HTMLElement[], isNarrow?: boolean}} entry
 */
export function split(signal, list, { chosen, closed, open, isNarrow = false }) {
  const detail = el("div", { className: "detail" });
  const element = el("div", {}, list, detail);
  /** @type {Element | null} */
  let opener = null;
  list.addEventListener("click", ({ target }) => {
    if (target instanceof Element) opener = target.closest("tr");
  });
  detail.addEventListener("keydown", ({ key }) => key === "Escape" && go(closed));
  watch(signal, chosen, (entry, whileOpen) => {
    const wasOpen = detail.hasChildNodes();
    element.className = entry === null ? "" : `split opened ${isNarrow ? "narrow" : "even"}`;
    if (entry === null) {
      detail.replaceChildren();
      const row =
        list.querySelector("tr.chosen") ?? (opener?.isConnected ? opener : list.querySelector("tbody tr"));
      if (wasOpen) focusOn(row ?? list);
      if (wasOpen) row?.scrollIntoView({ block: "nearest" });
      return;
    }
    const back = el("a", { className: "back" }, "← Back to the list");
    watch(
      whileOpen,
      () => addressWith(closed),
      (href) => Object.assign(back, { href }),
    );
    detail.replaceChildren(back, ...open(entry, whileOpen));
    // It is not on the page yet if the view has just been opened.
    queueMicrotask(() => {
      opener = list.querySelector("tr.chosen") ?? opener;
      focusOn(detail.querySelector("h2"));
      if (!list.checkVisibility()) scrollTo(0, 0);
    });
  });
  return element;
}
