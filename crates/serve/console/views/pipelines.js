// Whether the pipelines keep up.

import { get, repeat } from "../api.js";
import { badge, card, clock, count, el, empty, failure, loading, show } from "../dom.js";

/**
 * @typedef {{pipeline: string, phase: string, error: string | null, waiting_for: string[], lag: number,
 *   watermark: string | null, read: number, dead_letters: number, state_bytes: number,
 *   rebuild: {done: number, total: number} | null, withheld: {view: string}[]}} Health
 */

/** @param {AbortSignal} signal */
export const pipelinesView = (signal) => [healthTiles(signal, true)];

/** @param {AbortSignal} signal */
export function healthTiles(signal, isDetailed = false) {
  /** @param {Node} state */
  const alone = (state) => el("div", { className: "card" }, state);
  const element = el("div", {}, alone(loading()));
  repeat(2000, signal, async () => {
    try {
      /** @type {{pipelines: Health[], unreachable: {url: string, error: string}[]}} */
      const { pipelines, unreachable } = await get("pipelines");
      const tiles = [
        ...pipelines.map((health) => tile(health, isDetailed)),
        ...unreachable.map(({ url, error }) =>
          alone(
            failure(
              `No pipelines answer at ${url}`,
              `Start “weir run”, or correct pipeline_urls. (${error})`,
            ),
          ),
        ),
      ];
      const none = alone(empty("No pipelines to watch", "List their metrics addresses in pipeline_urls."));
      show(element, tiles.length ? el("div", { className: "tiles" }, ...tiles) : none);
    } catch (error) {
      show(element, alone(failure("Pipeline health is unavailable", error)));
    }
  });
  return element;
}

/** @param {Health} health @param {boolean} isDetailed */
function tile(health, isDetailed) {
  const { phase, watermark, waiting_for: waitingFor } = health;
  if (phase === "standby" && waitingFor.length === 0) {
    const notice = el("p", { className: "notice" }, "Ready to take over from the leader.");
    return card(health.pipeline, [badge(phase, "good")], notice);
  }
  const behindS = watermark && Math.max(0, Math.round((Date.now() - Date.parse(watermark)) / 1000));
  const figures = [
    ["Lag", count(health.lag)],
    ["Watermark", watermark ? clock(watermark) : "none yet"],
    ["Dead letters", count(health.dead_letters), health.dead_letters ? "warn" : ""],
    ["Records read", count(health.read)],
    ["Behind now", typeof behindS === "number" ? `${count(behindS)} s` : "–"],
    ["State", `${(health.state_bytes / 2 ** 20).toFixed(1)} MiB`],
  ]
    .slice(0, isDetailed ? undefined : 3)
    .map(([label, value, className = ""]) =>
      el("div", {}, el("dt", {}, label), el("dd", { className }, value)),
    );
  const trouble = troubleOf(health);
  const isWaiting = phase === "running" && waitingFor.length > 0;
  const tone = phase === "failed" ? "bad" : phase === "running" && !trouble ? "good" : "warn";
  return card(
    health.pipeline,
    [badge(isWaiting ? "waiting" : phase, tone)],
    el("p", { className: `notice ${tone}` }, trouble),
    el("dl", { className: "figures" }, ...figures),
  );
}

/** Empty if all is well. @param {Health} health */
function troubleOf({ error, waiting_for: waitingFor, rebuild, withheld }) {
  if (error) return error;
  if (waitingFor.length > 0) return `Waiting for ${waitingFor.join(", ")}`;
  if (rebuild) return `Rebuilding: ${count(rebuild.done)} of ${count(rebuild.total)} records read again`;
  if (withheld.length > 0) return `Withheld as incomplete: ${withheld.map(({ view }) => view).join(", ")}`;
  return "";
}
