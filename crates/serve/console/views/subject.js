// One subject's restriction and history, and the reviewer's decision.

import { get, post, repeat } from "../api.js";
import { badge, card, clock, count, el, empty, failure, loading, messageOf, show, table } from "../dom.js";

/** @import {Alert, Review, Subject} from "./alerts.js" */

/** @type {Record<string, string>} */
const DECISIONS = { confirm: "confirmed", lift: "lifted", lift_failed: "lift failed" };

/** @param {Subject} about @param {AbortSignal} signal @param {() => void} onReview */
export function subjectCard(about, signal, onReview) {
  const [standing, history] = [el("span"), el("div", {}, loading())];
  const notice = el("p", { className: "notice", role: "status" });
  const value = localStorage.getItem("reviewer") ?? "";
  const reviewer = el("input", {
    placeholder: "Your name",
    ariaLabel: "Your name",
    size: 12,
    required: true,
    value,
  });
  const note = el("input", { className: "grow", placeholder: "Note", ariaLabel: "Note", maxLength: 1000 });
  const confirm = el("button", { type: "button", disabled: true }, "Confirm");
  const lift = el("button", { type: "button", disabled: true, className: "primary" }, "Lift restriction");
  /** @type {string | undefined} The newest alert on screen. The server refuses to lift a newer one unseen. */
  let through;
  let [isDeciding, latestRefresh] = [false, 0];

  const refresh = async () => {
    const thisRefresh = ++latestRefresh;
    try {
      /** @type {[{restrictions: {restrict_until: string | null}[]}, {rows: Alert[]}, {rows: Review[]}]} */
      const [{ restrictions }, alerts, reviews] = await Promise.all([
        get("restrictions", about),
        get("alerts", about),
        get("reviews", about),
      ]);
      if (isDeciding || thisRefresh !== latestRefresh) return;
      const until = restrictions[0]?.restrict_until;
      const restricted = badge(until ? `Restricted until ${clock(until)}` : "Restricted", "bad");
      show(standing, restrictions.length ? restricted : badge("Not restricted", "good"));
      show(history, historyOf(alerts.rows, reviews.rows));
      through = alerts.rows[0]?.window_end;
      lift.disabled = !restrictions.length;
      confirm.disabled = !restrictions.length && !through;
    } catch (error) {
      standing.replaceChildren();
      lift.disabled = confirm.disabled = true;
      show(history, failure("This subject is unavailable", error));
    }
  };

  /** @param {string} decision */
  const decide = async (decision) => {
    if (!reviewer.reportValidity()) return;
    localStorage.setItem("reviewer", reviewer.value);
    isDeciding = lift.disabled = confirm.disabled = true;
    try {
      await post("reviews", { ...about, decision, through, reviewer: reviewer.value, note: note.value });
      Object.assign(notice, { className: "notice good", textContent: `Recorded as ${DECISIONS[decision]}.` });
      note.value = "";
    } catch (error) {
      Object.assign(notice, { className: "notice bad", textContent: `Not done: ${messageOf(error)}` });
    }
    isDeciding = false;
    onReview();
    await refresh();
  };
  confirm.onclick = () => decide("confirm");
  lift.onclick = () => decide("lift");
  repeat(3000, signal, refresh);
  const form = el("div", { className: "bar" }, reviewer, note, confirm, lift);
  return card(about.subject, [badge(about.subject_type), standing], form, notice, history);
}

/** @param {Alert[]} alerts @param {Review[]} reviews */
function historyOf(alerts, reviews) {
  if (!alerts.length && !reviews.length) return empty("No history", "No rule has fired for this subject.");
  const decided = table(reviews, [
    ["Time", (row) => clock(row.reviewed_at), "muted"],
    ["Decision", (row) => DECISIONS[row.decision] ?? row.decision],
    ["By", (row) => row.reviewer],
    ["Note", (row) => row.note, "wrap"],
  ]);
  const fired = table(alerts, [
    ["Time", (row) => clock(row.window_end), "muted"],
    ["Rule", (row) => row.rule, "wide"],
    ["Value", (row) => count(row.value), "number"],
    ["Restricts until", (row) => (row.restrict_until ? clock(row.restrict_until) : "–")],
  ]);
  return el(
    "div",
    {},
    ...(reviews.length ? [el("h3", {}, "Reviews"), decided] : []),
    el("h3", {}, "Latest alerts"),
    fired,
  );
}
