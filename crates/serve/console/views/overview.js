// All four jobs on one screen.

import { el } from "../dom.js";
import { queueSummary } from "./alerts.js";
import { chartCard } from "./chart.js";
import { hotKeysCard } from "./hot-keys.js";
import { healthTiles } from "./pipelines.js";

/** @param {AbortSignal} signal */
export function overview(signal) {
  return [
    healthTiles(signal),
    el("div", { className: "split" }, chartCard(signal).element, hotKeysCard(signal, 8)),
    queueSummary(signal),
  ];
}
