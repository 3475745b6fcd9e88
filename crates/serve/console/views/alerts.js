// The queue: subjects with alerts, newest first, and whether anyone has reviewed them.

import { addressOf, addressWith, asked } from "../address.js";
import { get, repeat } from "../api.js";
import { badge, clock, count, el, empty, name } from "../dom.js";
import { chooser, listing, searchBox } from "../listing.js";
import { split } from "../split.js";
import { table } from "../table.js";
import { subjectCard } from "./subject.js";

/** @typedef {{subject_type: string, subject: string}} Subject */
/**
 * @typedef {Subject & {latest: string, rules: string[], alerts: number, restrict_until: string | null,
 *   spared_by: string, status: string}} Entry
 */

const QUEUE = { title: "Alert queue", what: "Alerts are", path: "queue", fedBy: "*" };

/** @param {Subject} about */
const subjectOf = ({ subject_type, subject }) => ({ subject_type, subject });

function chosen() {
  const [type, subject] = [asked("subject_type"), asked("subject")];
  return type === null || subject === null ? null : { subject_type: type, subject };
}

/** @param {Entry} entry */
const isChosen = (entry) => JSON.stringify(subjectOf(entry)) === JSON.stringify(chosen());

/** @param {AbortSignal} signal */
export function alertsView(signal) {
  const status = chooser(signal, "status", "Status", [
    ["", "Open"],
    ["confirmed", "Confirmed"],
    ["lifted", "Lifted"],
    ["all", "All"],
  ]);
  const rule = chooser(signal, "rule", "Rule", [["", "Any rule"]]);
  repeat(30_000, signal, () =>
    get("rules").then(
      (/** @type {{rows: {rule: string}[]}} */ { rows }) => rule.offer(rows.map((row) => row.rule)),
      // The queue reports a fault of the same store.
      () => {},
    ),
  );
  const queue = listing(signal, {
    ...QUEUE,
    // Someone who pastes an id wants it found, reviewed or not.
    filters: () => ({
      status: asked("status") ?? (asked("search") ? "all" : "open"),
      rule: asked("rule"),
      search: asked("search"),
    }),
    above: [
      el(
        "div",
        { className: "bar" },
        searchBox(signal, "search", "Find a subject"),
        status.element,
        rule.element,
      ),
    ],
    draw: (/** @type {Entry[]} */ entries) => {
      rule.offer(entries.flatMap((entry) => entry.rules));
      return queueTable(entries, (entry) => addressWith(subjectOf(entry)));
    },
  });
  const next = () => {
    const entries = queue.rows();
    const at = entries.findIndex(isChosen);
    const others = [...entries.slice(at + 1), ...entries.slice(0, Math.max(0, at))];
    const entry = others.find(({ status }) => status === "open");
    return entry && subjectOf(entry);
  };
  return [
    split(signal, queue.element, {
      chosen,
      closed: { subject_type: null, subject: null },
      open: (about, whileOpen) => [subjectCard(about, whileOpen, { next, refresh: queue.refresh })],
    }),
  ];
}

/** @param {AbortSignal} signal */
export function queueSummary(signal) {
  return listing(signal, {
    ...QUEUE,
    most: 5,
    tools: [el("a", { href: "#alerts" }, "All alerts")],
    draw: (/** @type {Entry[]} */ entries) =>
      queueTable(entries, (entry) => addressOf("alerts", subjectOf(entry))),
  }).element;
}

/** @param {Entry[]} entries @param {(entry: Entry) => string} addressOfEntry */
function queueTable(entries, addressOfEntry) {
  if (!entries.length) {
    if (asked("search") || asked("rule") || asked("status"))
      return empty("No alerts match", "Try another filter.");
    return empty("All caught up", "No alerts wait for a review.");
  }
  return table(
    entries,
    [
      ["Latest", (entry) => clock(entry.latest), "muted"],
      [
        "Subject",
        (entry) => el("a", { href: addressOfEntry(entry) }, name(entry.subject || "(empty)")),
        "wide",
      ],
      ["Type", (entry) => entry.subject_type, "muted minor"],
      ["Rules", (entry) => entry.rules.join(", "), "flow"],
      ["Alerts", (entry) => count(entry.alerts), "number minor"],
      ["Status", statusOf],
    ],
    { key: subjectOf, isChosen },
  );
}

/** @param {Entry} entry */
function statusOf({ status, restrict_until: until, spared_by: sparedBy }) {
  if (status !== "open") return badge(status, status === "lifted" ? "good" : "");
  if (until) return badge("to review", "bad");
  return sparedBy ? badge(sparedBy === "shadow" ? "shadow" : "allowed") : badge("alert only", "warn");
}
