// Open circuit breakers, and degrading a service by hand.

import { get, post, repeat } from "../api.js";
import {
  badge,
  card,
  clock,
  count,
  el,
  empty,
  failure,
  loading,
  messageOf,
  name,
  select,
  show,
  table,
} from "../dom.js";

/** @import {Review} from "./alerts.js" */
/**
 * @typedef {{service: string, rule: string | null, calls: number | null, failures: number | null,
 *   p99_ms: number | null, open_until: string | null}} Breaker
 */

/** @type {Record<string, string>} */
const DECISIONS = {
  degrade: "degraded",
  restore: "restored",
  degrade_failed: "degrading failed",
  restore_failed: "restoring failed",
};

/** @param {AbortSignal} signal */
export function breakersView(signal) {
  const [open, history] = [el("div", {}, loading()), el("div", {}, loading())];
  const notice = el("p", { className: "notice", role: "status" });
  /** @param {string} label @param {Partial<HTMLInputElement>} properties */
  const field = (label, properties) => el("input", { placeholder: label, ariaLabel: label, ...properties });
  const service = field("Service", { required: true });
  const value = localStorage.getItem("reviewer") ?? "";
  const reviewer = field("Your name", { size: 12, required: true, value });
  const note = field("Note", { className: "grow", maxLength: 1000 });
  const duration = select("Duration", [
    ["300", "for 5 minutes"],
    ["1800", "for 30 minutes"],
    ["7200", "for 2 hours"],
    ["86400", "for a day"],
  ]);
  const degrade = el("button", { type: "button", className: "primary" }, "Degrade");
  let [isDeciding, latestRefresh] = [false, 0];

  const refresh = async () => {
    const thisRefresh = ++latestRefresh;
    const [breakers, decisions] = await Promise.all([
      get("breakers").then(
        ({ rows }) => openTable(rows),
        (error) => failure("Breakers are unavailable", error),
      ),
      get("reviews", { subject_type: "service", limit: 50 }).then(
        ({ rows }) => historyTable(rows),
        (error) => failure("The history is unavailable", error),
      ),
    ]);
    if (thisRefresh !== latestRefresh) return;
    show(open, breakers);
    show(history, decisions);
  };

  /** @param {{service: string, decision: string, seconds?: string}} change */
  const decide = async (change) => {
    if (isDeciding || !reviewer.reportValidity()) return;
    localStorage.setItem("reviewer", reviewer.value);
    isDeciding = degrade.disabled = true;
    try {
      await post("breakers", { ...change, reviewer: reviewer.value, note: note.value });
      const textContent = `${change.service} is ${DECISIONS[change.decision]}.`;
      Object.assign(notice, { className: "notice good", textContent });
      note.value = "";
    } catch (error) {
      Object.assign(notice, { className: "notice bad", textContent: `Not done: ${messageOf(error)}` });
    }
    isDeciding = degrade.disabled = false;
    await refresh();
  };
  degrade.onclick = () =>
    service.reportValidity() &&
    decide({ service: service.value.trim(), decision: "degrade", seconds: duration.value });
  // On the parent, since a refresh keeps a button that looks the same, and with it any old handler.
  open.onclick = ({ target }) =>
    target instanceof HTMLButtonElement && decide({ service: target.value, decision: "restore" });
  repeat(2000, signal, refresh);
  const form = el("div", { className: "bar" }, service, duration, reviewer, note, degrade);
  return [
    card("Degrade a service", [], form, notice),
    card("Open breakers", [], open),
    card("Decisions", [], history),
  ];
}

/** @param {Breaker[]} breakers */
function openTable(breakers) {
  if (!breakers.length) return empty("No breaker is open", "Callers skip a service while it shows here.");
  /** @param {number | null} number */
  const figure = (number) => (number === null ? "–" : count(Math.round(number)));
  return table(breakers, [
    ["Service", (row) => name(row.service), "wide"],
    ["Cause", (row) => badge(row.rule ?? "unknown", row.rule === "manual" ? "warn" : "bad")],
    ["Calls", (row) => figure(row.calls), "number"],
    ["Failures", (row) => figure(row.failures), "number"],
    ["p99, ms", (row) => figure(row.p99_ms), "number"],
    ["Open until", (row) => (row.open_until ? clock(row.open_until) : "no end set")],
    ["", (row) => el("button", { type: "button", value: row.service }, "Restore")],
  ]);
}

/** @param {Review[]} reviews */
function historyTable(reviews) {
  if (!reviews.length) return empty("No decisions", "No service has been degraded or restored by hand.");
  return table(reviews, [
    ["Time", (row) => clock(row.reviewed_at), "muted"],
    ["Service", (row) => name(row.subject)],
    ["Decision", (row) => DECISIONS[row.decision] ?? row.decision],
    ["Until", (row) => (row.decision === "degrade" ? clock(row.through) : "–")],
    ["By", (row) => row.reviewer],
    ["Note", (row) => row.note, "wrap"],
  ]);
}
