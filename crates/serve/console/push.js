// One WebSocket for the whole page. It reconnects, and subscribes again.

import { repeat, token } from "./api.js";
import { server } from "./health.js";

/** @typedef {{channel: string} & Record<string, string>} Topic */
/** @typedef {{type: string, rows: any[], removed?: any[], error?: string}} Message */

const RETRY_MS = 2000;
const REDRAW_MS = 1000;
const NOT_OF_THE_TOPIC = ["type", "seq", "rows", "removed", "error"];

/** @type {Set<{topic: Topic, listen: (message: Message) => void}>} */
const listeners = new Set();
/** @type {WebSocket | undefined} */
let socket;

/** @param {object} fields */
const keyOf = (fields) =>
  JSON.stringify(
    Object.entries(fields)
      .filter(([field]) => !NOT_OF_THE_TOPIC.includes(field))
      .sort(),
  );

/** @param {string} type @param {Topic} topic */
function send(type, topic) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ type, ...topic }));
}

export function connect() {
  const url = new URL("v1/push", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const secret = btoa(token() ?? "")
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
  socket = new WebSocket(url, secret ? ["weir", `bearer.${secret}`] : ["weir"]);
  socket.onopen = () => {
    for (const { topic } of listeners) send("subscribe", topic);
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    for (const { topic, listen } of [...listeners]) if (keyOf(topic) === keyOf(message)) listen(message);
  };
  socket.onclose = () => {
    for (const { listen } of listeners)
      listen({ type: "stale", rows: [], error: "Not connected. Trying again…" });
    setTimeout(connect, RETRY_MS);
  };
}

/**
 * Calls `draw` with all current rows whenever they change, and every second for what else it shows, until `signal` ends it.
 * @template Row
 * @param {Topic} topic
 * @param {AbortSignal} signal
 * @param {{identity: (row: Row) => string, draw: (rows: Row[]) => void, fail: (error: string) => void}} view
 */
export function follow(topic, signal, { identity, draw, fail }) {
  if (signal.aborted) return;
  /** @type {Map<string, Row>} */
  const rows = new Map();
  let isCurrent = false;
  repeat(REDRAW_MS, signal, () => isCurrent && server.answers && draw([...rows.values()]));
  /** @param {Message} message */
  const listen = (message) => {
    isCurrent = !message.error;
    if (message.error) return fail(message.error);
    if (message.type === "snapshot") rows.clear();
    for (const row of message.removed ?? []) rows.delete(identity(row));
    for (const row of message.rows) rows.set(identity(row), row);
    draw([...rows.values()]);
  };
  const listener = { topic, listen };
  listeners.add(listener);
  send("subscribe", topic);
  signal.addEventListener("abort", () => {
    listeners.delete(listener);
    if (![...listeners].some((other) => keyOf(other.topic) === keyOf(topic))) send("unsubscribe", topic);
  });
}
