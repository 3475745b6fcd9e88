// The checks, and the decisions that they have made.

import { asked } from "../address.js";
import { get } from "../api.js";
import { badge, card, clock, el, empty, name, plainly } from "../dom.js";
import { chooser, listing, searchBox } from "../listing.js";
import { Panel } from "../panel.js";
import { table } from "../table.js";

/**
 * @typedef {{name: string, fields: {name: string, required: boolean}[], in_shadow: boolean, shadow_reasons: string[]}} Check
 * @typedef {{decided_at: string, check: string, request: string, allow: boolean, reason: string,
 *   shadow_reason: string, retry_at: string | null, inputs: Record<string, unknown>}} Decision
 */

/** @param {AbortSignal} signal */
export function checksView(signal) {
  const check = chooser(signal, "check", "Check", [["", "Any check"]]);
  const outcome = chooser(signal, "allow", "Outcome", [
    ["", "Any outcome"],
    ["false", "Denied"],
    ["true", "Allowed"],
  ]);
  const shadow = chooser(signal, "shadow_reason", "In shadow", [["", "In shadow or not"]]);
  const served = new Panel(signal, "Checks are");
  /** @param {{rows: Check[]}} answer */
  const drawChecks = ({ rows }) => {
    check.offer(rows.map((row) => row.name));
    shadow.offer(rows.flatMap((row) => row.shadow_reasons));
    served.show(checksTable(rows));
  };
  served.poll(signal, () => get("checks"), drawChecks, 5000);
  const search = searchBox(signal, "search", "Find in inputs");
  const decisions = listing(signal, {
    title: "Decisions",
    what: "Decisions are",
    path: "decisions",
    filters: () =>
      Object.fromEntries(["check", "allow", "shadow_reason", "search"].map((key) => [key, asked(key)])),
    above: [el("div", { className: "bar" }, search, check.element, outcome.element, shadow.element)],
    draw: (/** @type {Decision[]} */ rows) => {
      shadow.offer(rows.map((row) => row.shadow_reason).filter(Boolean));
      return decisionsTable(rows);
    },
  });
  return [card("Checks", [served.age], served.element), decisions.element];
}

/** @param {Check[]} checks */
function checksTable(checks) {
  /** @param {Check} check */
  const mode = ({ in_shadow: isInShadow, shadow_reasons: reasons }) => {
    if (isInShadow) return badge("shadow");
    return reasons.length ? `live, with ${reasons.join(", ")} in shadow` : badge("live", "good");
  };
  return table(
    checks,
    [
      ["Path", (row) => name(`POST /v1/checks/${row.name}`)],
      ["Mode", mode, "flow"],
      [
        "Fields",
        (row) => row.fields.map((field) => `${field.name}${field.required ? "" : "?"}`).join(", "),
        "wrap",
      ],
    ],
    { key: (row) => row.name },
  );
}

/** @param {Decision[]} decisions */
function decisionsTable(decisions) {
  if (!decisions.length) return empty("No decisions", "Each answer of a check shows here within seconds.");
  /** @param {Decision} row */
  const outcome = (row) => {
    if (!row.allow) return badge(row.reason, "bad");
    return row.shadow_reason ? badge(`shadow: ${row.shadow_reason}`, "warn") : badge("allowed", "good");
  };
  /** @param {Decision} row */
  const inputs = (row) => {
    const given = Object.entries(row.inputs).filter(([, value]) => value !== null);
    return name(given.map(([field, value]) => `${field}=${plainly(value)}`).join("  "));
  };
  return table(
    decisions,
    [
      ["Time", (row) => clock(row.decided_at), "muted"],
      ["Check", (row) => row.check],
      ["Outcome", outcome],
      ["Inputs", inputs, "wrap"],
      ["Retry at", (row) => (row.retry_at ? clock(row.retry_at) : "–")],
    ],
    { key: (row) => [row.decided_at, row.check, row.request] },
  );
}
