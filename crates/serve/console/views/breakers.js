// Open circuit breakers, and degrading a service by hand.

import { get } from "../api.js";
import { Desk, verdict } from "../decision.js";
import { badge, card, clock, count, el, empty, field, name, select } from "../dom.js";
import { listing } from "../listing.js";
import { Panel } from "../panel.js";
import { table } from "../table.js";

/** @import {Review} from "./subject.js" */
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

/** @param {{service: string, decision: string, seconds?: string}} change */
const changeOf = (change) =>
  verdict("breakers", change, `${change.service} is ${DECISIONS[change.decision]}.`);

/** @param {AbortSignal} signal */
export function breakersView(signal) {
  const desk = new Desk(() => Promise.all([refresh(), history.refresh()]));
  const service = field("Service", { required: true });
  const duration = select("Duration", [
    ["300", "for 5 minutes"],
    ["1800", "for 30 minutes"],
    ["7200", "for 2 hours"],
    ["86400", "for a day"],
  ]);
  const degrade = () =>
    service.reportValidity() &&
    changeOf({ service: service.value.trim(), decision: "degrade", seconds: duration.value });
  const open = new Panel(signal, "Breakers are", { fedBy: "*" });
  const refresh = open.poll(
    signal,
    () => get("breakers"),
    ({ rows }) => open.show(openTable(rows, desk)),
    2000,
  );
  const history = listing(signal, {
    title: "Decisions",
    what: "The history is",
    path: "reviews",
    filters: () => ({ subject_type: "service" }),
    draw: historyTable,
  });
  const form = el(
    "div",
    { className: "bar" },
    service,
    duration,
    desk.name,
    desk.note,
    desk.button("Degrade", degrade, "primary"),
  );
  // The notice comes last, since it would push the rows down.
  return [
    card("Degrade a service", [], form),
    card("Open breakers", [open.age], open.element, desk.notice),
    history.element,
  ];
}

/** @param {Breaker[]} breakers @param {Desk} desk */
function openTable(breakers, desk) {
  if (!breakers.length) return empty("No breaker is open", "Callers skip a service while it shows here.");
  /** @param {number | null} number */
  const figure = (number) => (number === null ? "–" : count(Math.round(number)));
  return table(
    breakers,
    [
      ["Service", (row) => name(row.service), "wide"],
      ["Cause", (row) => badge(row.rule ?? "unknown", row.rule === "manual" ? "warn" : "bad")],
      ["Calls", (row) => figure(row.calls), "number"],
      ["Failures", (row) => figure(row.failures), "number"],
      ["p99, ms", (row) => figure(row.p99_ms), "number"],
      ["Open until", (row) => (row.open_until ? clock(row.open_until) : "no end set")],
      ["", ({ service }) => desk.button("Restore", () => changeOf({ service, decision: "restore" }))],
    ],
    { key: (row) => row.service },
  );
}

/** @param {Review[]} reviews */
function historyTable(reviews) {
  if (!reviews.length) return empty("No decisions", "No service has been degraded or restored by hand.");
  return table(
    reviews,
    [
      ["Time", (row) => clock(row.reviewed_at), "muted"],
      ["Service", (row) => name(row.subject)],
      ["Decision", (row) => DECISIONS[row.decision] ?? row.decision],
      ["Until", (row) => (row.decision === "degrade" ? clock(row.through) : "–")],
      ["By", (row) => row.reviewer],
      ["Note", (row) => row.note, "wrap"],
    ],
    { key: (row) => [row.id, row.decision] },
  );
}
