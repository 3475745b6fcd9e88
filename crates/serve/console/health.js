// Whether the server answers and the pipelines keep up: the reasons why a card may be out of date.

import { get, repeat } from "./api.js";
import { clock, count, messageOf } from "./dom.js";

/**
 * @typedef {{pipeline: string, phase: string, error: string | null, waiting_for: string[], lag: number,
 *   watermark: string | null, read: number, dead_letters: number, state_bytes: number,
 *   rebuild: {done: number, total: number} | null, withheld: {view: string}[]}} Health
 * @typedef {{pipelines: Health[], unreachable: {url: string, error: string}[]}} Report
 */

const HEARTBEAT_MS = 1000;
const HEARTBEAT_PATIENCE_MS = 4000;
const REPORT_MS = 2000;
const SILENT_SOURCE_MS = 10_000;

/** `aheadMs` is how far the server's clock is ahead of this machine's. */
export const server = { answers: true, aheadMs: 0 };
/** @type {{report?: Report, at?: number, error?: string}} */
export const pipelines = {};
/** @type {Map<string, {read: number, since: number}>} */
const progress = new Map();

export const now = () => Date.now() + server.aheadMs;

/** @param {AbortSignal} signal */
export function watchHealth(signal) {
  // A frozen server keeps its sockets open, so only a question finds it out.
  repeat(HEARTBEAT_MS, signal, async () => {
    const response = await fetch("health", { signal: AbortSignal.timeout(HEARTBEAT_PATIENCE_MS) }).catch(
      () => null,
    );
    server.answers = response?.ok ?? false;
    const aheadMs = Date.parse(response?.headers.get("date") ?? "") - Date.now();
    // The header has whole seconds.
    if (!Number.isNaN(aheadMs)) server.aheadMs = Math.abs(aheadMs) > 5000 ? aheadMs : 0;
  });
  repeat(REPORT_MS, signal, async () => {
    try {
      /** @type {Report} */
      const report = await get("pipelines");
      Object.assign(pipelines, { report, at: now(), error: undefined });
      for (const { pipeline, read } of report.pipelines.filter(isAtWork))
        if (progress.get(pipeline)?.read !== read) progress.set(pipeline, { read, since: now() });
    } catch (error) {
      pipelines.error = messageOf(error);
    }
  });
}

/** @param {Health} health */
const isAtWork = (health) => health.phase !== "standby";

/** Empty if all is well. @param {Health} health */
export function troubleOf({ phase, error, waiting_for: waitingFor, rebuild, withheld }) {
  if (error) return error;
  if (waitingFor.length > 0) return `Waiting for ${waitingFor.join(", ")}`;
  if (rebuild) return `Rebuilding: ${count(rebuild.done)} of ${count(rebuild.total)} records read again`;
  if (withheld.length > 0) return `Withheld as incomplete: ${withheld.map(({ view }) => view).join(", ")}`;
  return phase === "ended" ? "It has ended" : "";
}

/** Why the results of a pipeline, or with "*" of any, may be old. Empty if nothing is known against them. @param {string} name */
export function upstreamTrouble(name) {
  const { pipelines: all = [], unreachable = [] } = pipelines.report ?? {};
  const feeding = all.filter(isAtWork).filter((health) => name === "*" || health.pipeline === name);
  const troubled = feeding.find(troubleOf);
  if (troubled) return `${troubled.pipeline}: ${troubleOf(troubled)}.`;
  if (unreachable.length && (name === "*" || !feeding.length))
    return `No pipelines answer at ${unreachable[0].url}.`;
  if (name === "*" || !all.length) return "";
  if (!feeding.length) return `The pipeline ${name} is not running.`;
  const since = progress.get(name)?.since ?? now();
  const isSilent = (pipelines.at ?? 0) - since > SILENT_SOURCE_MS;
  return isSilent
    ? `The source of ${name} has sent nothing since ${clock(new Date(since).toISOString())}.`
    : "";
}
