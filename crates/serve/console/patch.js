// Brings elements up to date without taking away the focus, a selection or a click.

/** Rows stay where they are for this long after the pointer has touched them. */
const STEADY_MS = 800;

/** @type {{rows: Element | null, at: number}} */
let touched = { rows: null, at: 0 };
/** @type {WeakMap<Element, number>} */
const postponed = new WeakMap();

for (const type of ["pointermove", "pointerdown"]) {
  addEventListener(type, ({ target }) => {
    touched = { rows: target instanceof Element ? target.closest("tbody") : null, at: performance.now() };
  });
}

/** @param {Element} parent @param {Node[]} content */
export function show(parent, ...content) {
  clearTimeout(postponed.get(parent));
  const waitMs = touched.at + STEADY_MS - performance.now();
  if (waitMs > 0 && touched.rows && parent.contains(touched.rows) && wouldMove(touched.rows, content)) {
    postponed.set(
      parent,
      window.setTimeout(() => show(parent, ...content), waitMs),
    );
    return;
  }
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const row = focused?.closest("tr");
  const rows = row ? [...(row.parentElement?.children ?? [])] : [];
  const at = row ? rows.indexOf(row) : 0;
  patch(parent, content);
  if (!focused || document.activeElement === focused) return;
  const heirs = [focused, ...rows.slice(at), ...rows.slice(0, at).reverse(), parent];
  focusOn(heirs.find((heir) => heir.isConnected));
}

/** A row's link, never its button: a second Enter must not decide about the next row. @param {Element | null} [element] */
export function focusOn(element) {
  const target = element instanceof HTMLTableRowElement ? (element.querySelector("a") ?? element) : element;
  if (!(target instanceof HTMLElement)) return;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/** @param {Element} rows @param {Node[]} content */
function wouldMove(rows, content) {
  const wanted = content.flatMap((node) =>
    node instanceof Element ? [...node.querySelectorAll("tbody tr")] : [],
  );
  return wanted.map(keyOf).join() !== [...rows.children].map(keyOf).join();
}

/** A node with a key is only ever the node of that key. The others are matched in order. @param {Node} parent @param {Node[]} wanted */
function patch(parent, wanted) {
  const present = [...parent.childNodes];
  const keyed = new Map(present.map((node) => [keyOf(node), node]));
  const plain = present.filter((node) => keyOf(node) === undefined);
  const result = wanted.map((node) => {
    const old = keyOf(node) === undefined ? plain.shift() : keyed.get(keyOf(node));
    keyed.delete(keyOf(node));
    return old?.nodeName === node.nodeName ? updated(old, node) : node;
  });
  const kept = new Set(result);
  for (const node of present) if (!kept.has(node)) node.remove();
  result.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** @param {Node} old @param {Node} node */
function updated(old, node) {
  if (!(old instanceof HTMLElement && node instanceof HTMLElement)) return old.isEqualNode(node) ? old : node;
  for (const name of old.getAttributeNames())
    if (!node.hasAttribute(name) && name !== "tabindex") old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    // The page's policy forbids setting the attribute `style`.
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = node.onclick;
  patch(old, [...node.childNodes]);
  return old;
}
