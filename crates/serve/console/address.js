// The address holds the whole view. Controls write to it, and cards follow it.

/** @typedef {Record<string, string | null>} Changes Null takes a parameter away. */

export const viewId = () => location.hash.slice(1).split("?")[0];

const parameters = () => new URLSearchParams(location.hash.split("?").slice(1).join("?"));

/** @param {string} name */
export const asked = (name) => parameters().get(name);

/** The address of another view. @param {string} view @param {Record<string, string>} wanted */
export const addressOf = (view, wanted) => `#${view}?${new URLSearchParams(wanted)}`;

/** The present address, with changes. @param {Changes} changes */
export function addressWith(changes) {
  const changed = parameters();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) changed.delete(name);
    else changed.set(name, value);
  }
  return `#${viewId()}${changed.size ? `?${changed}` : ""}`;
}

/** @param {Changes} changes */
export function go(changes) {
  location.hash = addressWith(changes);
}

/**
 * Calls `follow` now and whenever `read` gives something else. Its signal ends with the next call.
 * @template Value
 * @param {AbortSignal} signal @param {() => Value} read
 * @param {(value: Value, signal: AbortSignal) => void} follow
 * @returns {() => void} For changes that do not come from the address.
 */
export function watch(signal, read, follow) {
  /** @type {string | undefined} */
  let last;
  let current = new AbortController();
  const check = () => {
    const value = read();
    if (signal.aborted || JSON.stringify([value]) === last) return;
    last = JSON.stringify([value]);
    current.abort();
    current = new AbortController();
    follow(value, AbortSignal.any([signal, current.signal]));
  };
  addEventListener("hashchange", check, { signal });
  check();
  return check;
}

/** The browser would scroll back before the rows have come, and so not far enough. */
export function rememberScrolling() {
  history.scrollRestoration = "manual";
  /** @type {number | undefined} */
  let wanted = history.state?.scroll;
  const save = () => wanted === undefined && history.replaceState({ scroll: scrollY }, "");
  const restore = () => {
    if (wanted === undefined) return;
    scrollTo(0, wanted);
    if (Math.abs(scrollY - wanted) < 2) wanted = undefined;
  };
  addEventListener("scrollend", save);
  for (const type of ["pointerdown", "keydown", "wheel"]) {
    const giveUp = () => {
      wanted = undefined;
    };
    addEventListener(type, giveUp, { capture: true, passive: true });
  }
  addEventListener("click", save, { capture: true });
  addEventListener("hashchange", () => {
    wanted = history.state?.scroll;
    requestAnimationFrame(wanted === undefined ? save : restore);
  });
  new ResizeObserver(restore).observe(document.body);
}
