// Whether the pipelines keep up.

import { repeat } from "../api.js";
import { badge, card, clock, count, el, empty, failure } from "../dom.js";
import { now, pipelines, troubleOf } from "../health.js";
import { Panel } from "../panel.js";

/** @import {Health, Report} from "../health.js" */

/** @param {AbortSignal} signal */
export const pipelinesView = (signal) => [healthTiles(signal, true)];

/** @param {AbortSignal} signal */
export function healthTiles(signal, isDetailed = false) {
  const panel = new Panel(signal, "Pipeline health is");
  repeat(500, signal, () => {
    if (pipelines.error) panel.fail(pipelines.error);
    else if (pipelines.report) panel.show(tiles(pipelines.report, isDetailed), { asOf: pipelines.at });
  });
  return el("div", {}, panel.element, el("p", { className: "caption" }, panel.age));
}

/** @param {Report} report @param {boolean} isDetailed */
function tiles(report, isDetailed) {
  /** @param {Node} state */
  const alone = (state) => el("div", { className: "card" }, state);
  const all = [
    ...report.pipelines.map((health) => tile(health, isDetailed)),
    ...report.unreachable.map(({ url, error }) =>
      alone(
        failure(`No pipelines answer at ${url}`, `Start “weir run”, or correct pipeline_urls. (${error})`),
      ),
    ),
  ];
  if (all.length) return el("div", { className: "tiles" }, ...all);
  return alone(empty("No pipelines to watch", "List their metrics addresses in pipeline_urls."));
}

/** @param {Health} health @param {boolean} isDetailed */
function tile(health, isDetailed) {
  const { phase, watermark, waiting_for: waitingFor } = health;
  if (phase === "standby" && waitingFor.length === 0) {
    const notice = el("p", { className: "notice" }, "Ready to take over from the leader.");
    return card(health.pipeline, [badge(phase, "good")], notice);
  }
  const behindS = watermark && Math.max(0, Math.round((now() - Date.parse(watermark)) / 1000));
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
