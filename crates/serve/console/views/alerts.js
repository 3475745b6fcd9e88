// The queue: subjects with alerts, newest first, and whether anyone has reviewed them.

import { exportButton, get, repeat } from "../api.js";
import { badge, card, clock, count, el, empty, failure, loading, name, select, show, table } from "../dom.js";
import { subjectCard } from "./subject.js";

/** @typedef {{subject_type: string, subject: string}} Subject */
/** @typedef {Subject & {window_end: string, rule: string, value: number, restrict_until: string | null}} Alert */
/** @typedef {Subject & {reviewed_at: string, decision: string, through: string, reviewer: string, note: string}} Review */
/** @typedef {Subject & {alerts: Alert[], review?: Review}} Entry */

const PAGE_ROWS = 1000;

/** @param {Subject} about */
const keyOf = (about) => JSON.stringify([about.subject_type, about.subject]);

/** @param {AbortSignal} signal @param {URLSearchParams} asked */
export function alertsView(signal, asked) {
  const [type, subject] = [asked.get("subject_type"), asked.get("subject")];
  const chosen = type === null || subject === null ? undefined : { subject_type: type, subject };
  const queue = queueCard(signal, { chosen });
  if (!chosen) return [queue.element];
  return [el("div", { className: "split even" }, queue.element, subjectCard(chosen, signal, queue.refresh))];
}

/** @param {AbortSignal} signal @param {{most?: number, chosen?: Subject}} options */
export function queueCard(signal, { most, chosen }) {
  const body = el("div", {}, loading());
  const search = el("input", { type: "search", placeholder: "Exact subject", ariaLabel: "Subject" });
  const status = select("Status", [
    ["open", "Open"],
    ["all", "All"],
  ]);
  const older = el("button", { type: "button" }, "Look further back");
  const foot = el("div", { className: "bar" }, older);
  let [pages, latestRefresh] = [1, 0];
  /** @type {string | undefined} */
  let subject;

  const refresh = async () => {
    const thisRefresh = ++latestRefresh;
    try {
      const [alerts, reviews] = await Promise.all([
        read("alerts", subject, pages),
        read("reviews", subject, pages),
      ]);
      if (thisRefresh !== latestRefresh) return;
      const entries = entriesOf(alerts.rows, reviews.rows);
      const listed = entries
        .filter((entry) => status.value === "all" || subject || !entry.review)
        .slice(0, most);
      const none = entries.length
        ? empty("All caught up", "Every recent alert has been reviewed.")
        : empty(
            "No alerts",
            subject ? "This subject has none." : "They show here when a login or risk rule fires.",
          );
      show(body, listed.length ? queueTable(listed, chosen) : none);
      if (alerts.hasMore && !most) body.after(foot);
      else foot.remove();
    } catch (error) {
      show(body, failure("Alerts are unavailable", error));
    }
  };
  search.onchange = () => {
    subject = search.value || undefined;
    refresh();
  };
  status.onchange = refresh;
  older.onclick = () => {
    pages += 1;
    refresh();
  };
  // Reviews by others are not pushed, so the queue asks.
  repeat(3000, signal, refresh);
  /** @type {Node[]} */
  const tools = most
    ? [el("a", { href: "#alerts" }, "All alerts")]
    : [search, status, exportButton("alerts", () => ({ subject }))];
  return { element: card("Alert queue", tools, body), refresh };
}

/** @param {string} dataset @param {string | undefined} subject @param {number} pages */
async function read(dataset, subject, pages) {
  const rows = [];
  /** @type {string | null} */
  let cursor = null;
  for (let page = 0; page === 0 || (cursor && page < pages); page++) {
    /** @type {import("../api.js").Page<any>} */
    const answer = await get(dataset, { subject, cursor, limit: PAGE_ROWS });
    rows.push(...answer.rows);
    cursor = answer.next_cursor;
  }
  return { rows, hasMore: cursor !== null };
}

/** A subject is open until a review covers its newest alert. @param {Alert[]} alerts @param {Review[]} reviews */
function entriesOf(alerts, reviews) {
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  for (const alert of alerts) {
    const entry = entries.get(keyOf(alert)) ?? {
      subject_type: alert.subject_type,
      subject: alert.subject,
      alerts: [],
    };
    entry.alerts.push(alert);
    entries.set(keyOf(alert), entry);
  }
  for (const review of reviews.filter(({ decision }) => decision !== "lift_failed")) {
    const entry = entries.get(keyOf(review));
    if (entry && review.through >= entry.alerts[0].window_end) entry.review ??= review;
  }
  return [...entries.values()];
}

/** @param {Entry[]} entries @param {Subject | undefined} chosen */
function queueTable(entries, chosen) {
  /** @param {Entry} entry */
  const link = ({ subject_type, subject }) =>
    el(
      "a",
      { href: `#alerts?${new URLSearchParams({ subject_type, subject })}` },
      name(subject || "(empty)"),
    );
  /** @param {Entry} entry */
  const rules = (entry) => [...new Set(entry.alerts.map((alert) => alert.rule))].join(", ");
  /** @type {[string, (entry: Entry) => Node | string, string?][]} */
  const columns = [
    ["Latest", (entry) => clock(entry.alerts[0].window_end), "muted"],
    ["Subject", link, "wide"],
    ["Type", (entry) => entry.subject_type, "muted"],
    ["Rules", rules],
    ["Alerts", (entry) => count(entry.alerts.length), "number"],
    ["Status", statusOf],
  ];
  const shown = columns.filter(([heading]) => !chosen || !["Type", "Alerts"].includes(heading));
  return table(entries, shown, (entry) => chosen !== undefined && keyOf(entry) === keyOf(chosen));
}

/** @param {Entry} entry */
function statusOf({ review, alerts }) {
  if (review) return review.decision === "lift" ? badge("lifted", "good") : badge("confirmed");
  return alerts.some((alert) => alert.restrict_until)
    ? badge("to review", "bad")
    : badge("alert only", "warn");
}
