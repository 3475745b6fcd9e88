// The hottest keys now, and the history of one.

import { exportButton, get } from "../api.js";
import { card, clock, count, el, empty, failure, loading, name, show, table } from "../dom.js";
import { follow } from "../push.js";

/** @typedef {{window_end: string, key: string, hits: number, rank: number, replicas: number}} HotKey */

/** @param {AbortSignal} signal @param {URLSearchParams} asked */
export function hotKeysView(signal, asked) {
  return [el("div", { className: "split even" }, hotKeysCard(signal, 100), historyCard(asked.get("key")))];
}

/** @param {AbortSignal} signal @param {number} most */
export function hotKeysCard(signal, most) {
  const [body, time] = [el("div", {}, loading()), el("span", { className: "muted" })];
  /** @param {string} key */
  const link = (key) => el("a", { href: `#hot-keys?${new URLSearchParams({ key })}` }, name(key));
  /** @param {HotKey[]} keys */
  const draw = (keys) => {
    const top = keys.sort((left, right) => left.rank - right.rank).slice(0, most);
    time.textContent = top.length ? `as of ${clock(top[0].window_end)}` : "";
    if (!top.length)
      return show(body, empty("No key is hot", "A key shows here once it reaches hot_min_hits."));
    show(
      body,
      table(top, [
        ["#", (row) => String(row.rank), "muted"],
        ["Key", (row) => link(row.key), "wide"],
        ["", (row) => meter(row.hits / top[0].hits)],
        ["Hits", (row) => count(row.hits), "number"],
        ["Replicas", (row) => count(row.replicas), "number"],
      ]),
    );
  };
  follow({ channel: "hot_keys" }, signal, {
    identity: (row) => row.key,
    draw,
    fail: (error) => {
      time.textContent = "";
      show(body, failure("Hot keys are unavailable", error));
    },
  });
  return card("Hot keys", [time], body);
}

/** @param {number} share */
function meter(share) {
  const filled = el("span");
  filled.style.width = `${share * 100}%`;
  return el("span", { className: "meter" }, filled);
}

/** @param {string | null} key */
function historyCard(key) {
  const tools = [exportButton("hot-keys", () => ({ key }))];
  if (key === null) return card("History", tools, empty("Choose a key", "Its latest windows show here."));
  const body = el("div", {}, loading());
  get("hot-keys", { key, limit: 60 }).then(
    (/** @type {{rows: HotKey[]}} */ { rows }) => {
      const history = table(rows, [
        ["Window end", (row) => clock(row.window_end), "wide"],
        ["Rank", (row) => count(row.rank), "number"],
        ["Hits", (row) => count(row.hits), "number"],
        ["Replicas", (row) => count(row.replicas), "number"],
      ]);
      show(body, rows.length ? history : empty("No history", "This key has not been hot."));
    },
    (error) => show(body, failure("The history is unavailable", error)),
  );
  return card(key, tools, body);
}
