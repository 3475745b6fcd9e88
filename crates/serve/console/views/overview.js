// All four jobs on one screen.

import { el } from "../dom.js";
import { queueCard } from "./alerts.js";
import { hotKeysCard } from "./hot-keys.js";
import { healthTiles } from "./pipelines.js";
import { chartCard } from "./prices.js";

/** @param {AbortSignal} signal */
export function overview(signal) {
  return [
    healthTiles(signal),
    el("div", { className: "split" }, chartCard(signal).element, hotKeysCard(signal, 8)),
    queueCard(signal, { most: 5 }).element,
  ];
}
