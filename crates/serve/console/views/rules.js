// How often each rule fires, and how much of that reviewers lift.

import { addressOf, watch } from "../address.js";
import { get } from "../api.js";
import { badge, card, clock, count, el, empty, meter, name } from "../dom.js";
import { now } from "../health.js";
import { chooser } from "../listing.js";
import { Panel } from "../panel.js";
import { table } from "../table.js";

/**
 * @typedef {{rule: string, latest: string, in_shadow: boolean, alerts: number, subjects: number,
 *   reviewed: number, lifted: number}} Rule
 */

/** @param {AbortSignal} signal */
export function rulesView(signal) {
  const panel = new Panel(signal, "Rules are", { fedBy: "*" });
  const days = chooser(signal, "days", "Period", [
    ["7", "Last 7 days"],
    ["1", "Last 24 hours"],
    ["30", "Last 30 days"],
  ]);
  watch(signal, days.value, (length, whileChosen) => {
    panel.reset();
    const read = () => get("rules", { from: Math.round(now() - Number(length) * 86_400_000) });
    panel.poll(whileChosen, read, ({ rows }) => panel.show(rulesTable(rows)), 5000);
  });
  return [card("Rules", [panel.age, days.element], panel.element)];
}

/** @param {Rule[]} rules */
function rulesTable(rules) {
  if (!rules.length) return empty("No rule has fired", "A rule shows here with its first alert.");
  /** @param {Rule} row */
  const link = ({ rule }) => el("a", { href: addressOf("alerts", { rule, status: "all" }) }, name(rule));
  return table(
    rules,
    [
      ["Rule", link, "wide"],
      ["Mode", (row) => (row.in_shadow ? badge("shadow") : badge("live", "good"))],
      ["Latest", (row) => clock(row.latest), "muted"],
      ["Alerts", (row) => count(row.alerts), "number"],
      ["", (row) => meter(row.alerts / rules[0].alerts)],
      ["Subjects", (row) => count(row.subjects), "number"],
      ["Reviewed", (row) => count(row.reviewed), "number"],
      ["Lifted", (row) => count(row.lifted), "number"],
      [
        "Lifted of reviewed",
        (row) => (row.reviewed ? `${Math.round((100 * row.lifted) / row.reviewed)}%` : "–"),
        "number",
      ],
    ],
    { key: (row) => row.rule },
  );
}
