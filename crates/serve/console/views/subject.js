// One subject's restriction, alerts and reviews, and the reviewer's decision.

import { addressOf, addressWith } from "../address.js";
import { get, repeat } from "../api.js";
import { Desk, verdict } from "../decision.js";
import { badge, card, clock, count, el, empty, plainly } from "../dom.js";
import { Panel } from "../panel.js";
import { focusOn, show } from "../patch.js";
import { table } from "../table.js";

/** @import {Entry, Subject} from "./alerts.js" */
/**
 * @typedef {{window_end: string, rule: string, value: number | string, restrict_until: string | null,
 *   evidence: Record<string, unknown>}} Alert
 * @typedef {Subject & {id: string, reviewed_at: string, decision: string, through: string, reviewer: string,
 *   note: string}} Review
 * @typedef {{entry?: Entry, alerts: Alert[], reviews: Review[]}} Past
 */

/** @type {Record<string, string>} */
const DECISIONS = { confirm: "confirmed", lift: "lifted", lift_failed: "lift failed" };

/** @param {Alert} alert */
const keyOf = (alert) => JSON.stringify([alert.window_end, alert.rule, alert.value]);

/** The entry is read first, so that it counts no alert that is not shown. @param {Subject} about @returns {Promise<Past>} */
async function readPast(about) {
  const [entry] = (await get("queue", { ...about, status: "all" })).rows;
  const [alerts, reviews] = await Promise.all([get("alerts", about), get("reviews", about)]);
  return { entry, alerts: alerts.rows, reviews: reviews.rows };
}

/**
 * @param {Subject} about @param {AbortSignal} signal
 * @param {{next: () => Subject | undefined, refresh: () => unknown}} queue
 */
export function subjectCard(about, signal, queue) {
  const [standing, history] = [new Panel(signal, "The restriction is"), new Panel(signal, "The history is")];
  const [news, onward] = [el("div", { role: "alert" }), el("span")];
  /** @type {Past | undefined} */
  let past;
  /** @type {Past | undefined} A decision covers this, and nothing that has come since. */
  let seen;
  let isRestricted = false;

  const desk = new Desk(async (isDone) => {
    if (isDone) {
      const next = queue.next();
      if (next) show(onward, el("a", { className: "button", href: addressWith(next) }, "Next subject"));
      focusOn(next ? onward.firstElementChild : desk.notice);
    }
    await Promise.all([refreshStanding(), refreshHistory(), queue.refresh()]);
  });
  /** @param {string} decision */
  const review = (decision) => {
    const covered = { through: seen?.entry?.latest, alerts: seen?.entry?.alerts ?? 0 };
    return verdict("reviews", { ...about, decision, ...covered }, `Recorded as ${DECISIONS[decision]}.`);
  };
  const confirm = desk.button("Confirm", () => review("confirm"));
  const lift = desk.button("Lift restriction", () => review("lift"), "primary");
  const unseen = () => Math.max(0, (past?.entry?.alerts ?? 0) - (seen?.entry?.alerts ?? 0));

  // Not `disabled`, which would drop the focus.
  const offerDecisions = () => {
    const isUnlifted = past?.entry !== undefined && past.entry.status !== "lifted";
    const mayDecide = history.isRead && unseen() === 0 && (isRestricted || isUnlifted);
    confirm.ariaDisabled = String(!mayDecide);
    lift.ariaDisabled = String(!(mayDecide && standing.isRead));
    show(lift, new Text(standing.isRead && !isRestricted && isUnlifted ? "Dismiss" : "Lift restriction"));
  };
  const acknowledge = () => {
    seen = past;
    desk.note.focus();
    if (past) drawPast(past);
  };
  /** @param {Past} read */
  const drawPast = (read) => {
    past = read;
    seen ??= read;
    const known = new Set(seen.alerts.map(keyOf));
    history.show(historyOf(read, (alert) => unseen() > 0 && !known.has(keyOf(alert))));
    const text = unseen() === 1 ? "A new alert has arrived." : `${count(unseen())} new alerts have arrived.`;
    const button = el("button", { type: "button", onclick: acknowledge }, "Include in my decision");
    show(news, ...(unseen() ? [el("div", { className: "bar news" }, el("strong", {}, text), button)] : []));
    offerDecisions();
  };
  /** @param {{restrictions: {restrict_until: string | null}[]}} answer */
  const drawStanding = ({ restrictions }) => {
    isRestricted = restrictions.length > 0;
    const until = restrictions[0]?.restrict_until;
    const restricted = badge(until ? `Restricted until ${clock(until)}` : "Restricted", "bad");
    const decisions = el("a", { href: addressOf("checks", { search: about.subject }) }, "Its requests");
    standing.show(
      el("div", { className: "bar" }, isRestricted ? restricted : badge("Not restricted", "good"), decisions),
    );
    offerDecisions();
  };
  const refreshStanding = standing.poll(signal, () => get("restrictions", about), drawStanding);
  const refreshHistory = history.poll(signal, () => readPast(about), drawPast);
  repeat(500, signal, offerDecisions);
  const form = el("div", { className: "bar" }, desk.name, desk.note, confirm, lift, onward);
  const tools = [badge(about.subject_type), history.age];
  return card(about.subject || "(empty)", tools, form, desk.notice, news, standing.element, history.element);
}

/** @param {Past} past @param {(alert: Alert) => boolean} isNew */
function historyOf({ entry, alerts, reviews }, isNew) {
  if (!alerts.length && !reviews.length) return empty("No history", "No rule has fired for this subject.");
  const decided = table(
    reviews,
    [
      ["Time", (row) => clock(row.reviewed_at), "muted"],
      ["Decision", (row) => DECISIONS[row.decision] ?? row.decision],
      ["By", (row) => row.reviewer],
      ["Note", (row) => row.note, "wrap"],
    ],
    { key: (row) => [row.id, row.decision] },
  );
  const total = entry?.alerts ?? 0;
  const heading =
    total > alerts.length ? `Latest ${count(alerts.length)} of ${count(total)} alerts` : "Alerts";
  return el(
    "div",
    {},
    el("div", {}, ...(reviews.length ? [el("h3", {}, "Reviews"), decided] : [])),
    el("h3", {}, heading),
    el("div", {}, ...alerts.map((alert) => alertWithEvidence(alert, isNew(alert)))),
  );
}

/** @param {Alert} alert @param {boolean} isNew */
function alertWithEvidence(alert, isNew) {
  const { spared_by: sparedBy, would_restrict_until: wouldUntil, ...evidence } = alert.evidence;
  const would = typeof wouldUntil === "string" ? `; would restrict until ${clock(wouldUntil)}` : "";
  const spared = sparedBy
    ? `${sparedBy === "shadow" ? "in shadow" : `on ${sparedBy}`}${would}`
    : "alert only";
  const effect = alert.restrict_until ? `restricts until ${clock(alert.restrict_until)}` : spared;
  const facts = Object.entries({ value: alert.value, ...evidence }).filter(([, value]) => value !== null);
  facts.sort(([, left], [, right]) => Number(Array.isArray(left)) - Number(Array.isArray(right)));
  /** @param {unknown} value */
  const lines = (value) =>
    (Array.isArray(value) ? value : [value]).map((line) =>
      el("div", { className: "evidence" }, plainly(line)),
    );
  const article = el(
    "article",
    { className: "alert" },
    el(
      "p",
      {},
      el("strong", {}, alert.rule),
      el("span", { className: "muted" }, ` at ${clock(alert.window_end)}, ${effect} `),
      isNew && badge("new", "warn"),
    ),
    el("dl", {}, ...facts.flatMap(([label, value]) => [el("dt", {}, label), el("dd", {}, ...lines(value))])),
  );
  article.dataset.key = keyOf(alert);
  return article;
}
