// The hottest keys now, and the history of one.

import { addressOf, asked } from "../address.js";
import { exportButton } from "../api.js";
import { card, clock, count, el, empty, meter, name } from "../dom.js";
import { upstreamTrouble } from "../health.js";
import { listing } from "../listing.js";
import { Panel } from "../panel.js";
import { follow } from "../push.js";
import { split } from "../split.js";
import { table } from "../table.js";

/** @typedef {{window_end: string, key: string, hits: number, rank: number, replicas: number}} HotKey */

const PIPELINE = "hot_keys";

/** @param {AbortSignal} signal */
export function hotKeysView(signal) {
  const list = hotKeysCard(signal, 100, [exportButton(() => ["hot-keys", {}])]);
  return [
    split(signal, list, {
      chosen: () => asked("key"),
      closed: { key: null, cursor: null },
      open: historyCards,
    }),
  ];
}

/** @param {AbortSignal} signal @param {number} most @param {Node[]} tools */
export function hotKeysCard(signal, most, tools = []) {
  const panel = new Panel(signal, "Hot keys are", { fedBy: PIPELINE });
  /** @param {HotKey[]} keys */
  const draw = (keys) => {
    const top = keys.sort((left, right) => left.rank - right.rank).slice(0, most);
    const asOf = top.length ? Date.parse(top[0].window_end) : undefined;
    panel.show(top.length ? keysTable(top) : noKeys(), { asOf, isPushed: true });
  };
  follow({ channel: "hot_keys" }, signal, {
    identity: (row) => row.key,
    draw,
    fail: (error) => panel.fail(error),
  });
  return card("Hot keys", [panel.age, ...tools], panel.element);
}

/** Keys also leave Redis when nothing renews them. */
function noKeys() {
  if (upstreamTrouble(PIPELINE)) return empty("It is not known which keys are hot");
  return empty("No key is hot", "A key shows here once it reaches hot_min_hits.");
}

/** @param {HotKey[]} top */
function keysTable(top) {
  return table(
    top,
    [
      ["#", (row) => String(row.rank), "muted"],
      ["Key", ({ key }) => el("a", { href: addressOf("hot-keys", { key }) }, name(key)), "wide"],
      ["", (row) => meter(row.hits / top[0].hits)],
      ["Hits", (row) => count(row.hits), "number"],
      ["Replicas", (row) => count(row.replicas), "number"],
    ],
    { key: (row) => row.key, isChosen: (row) => row.key === asked("key") },
  );
}

/** @param {string} key @param {AbortSignal} signal */
function historyCards(key, signal) {
  /** @param {HotKey[]} rows */
  const draw = (rows) => {
    if (!rows.length) return empty("No history", "This key has not been hot.");
    return table(
      rows,
      [
        ["Window end", (row) => clock(row.window_end), "wide"],
        ["Rank", (row) => count(row.rank), "number"],
        ["Hits", (row) => count(row.hits), "number"],
        ["Replicas", (row) => count(row.replicas), "number"],
      ],
      { key: (row) => row.window_end },
    );
  };
  return [
    listing(signal, {
      title: key,
      what: "The history is",
      path: "hot-keys",
      filters: () => ({ key }),
      fedBy: PIPELINE,
      draw,
    }).element,
  ];
}
