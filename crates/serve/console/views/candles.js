// Draws candles.

import { price } from "../dom.js";
import { CandlestickSeries, createChart } from "../vendor/lightweight-charts.js";

/**
 * @typedef {{window_start: string, symbol: string, exchange?: string, open: number, high: number, low: number,
 *   close: number}} Candle
 */

/** Returns the function that draws. @param {HTMLElement} canvas @param {AbortSignal} signal */
export function candleSeries(canvas, signal) {
  /** @param {string} variable */
  const colour = (variable) => getComputedStyle(document.documentElement).getPropertyValue(variable);
  const [line, up, down] = [colour("--line"), colour("--good"), colour("--bad")];
  const chart = createChart(canvas, {
    autoSize: true,
    // The page's footer gives the credit; the library's logo needs markup that the page forbids.
    layout: { background: { color: "transparent" }, textColor: colour("--muted"), attributionLogo: false },
    grid: { vertLines: { visible: false }, horzLines: { color: line } },
    rightPriceScale: { borderVisible: false },
    timeScale: { timeVisible: true, borderColor: line, barSpacing: 12, rightOffset: 1 },
    localization: { locale: "en-US" },
  });
  signal.addEventListener("abort", () => chart.remove());
  const colours = {
    upColor: up,
    wickUpColor: up,
    downColor: down,
    wickDownColor: down,
    borderVisible: false,
  };
  const series = chart.addSeries(CandlestickSeries, colours);
  return (/** @type {Candle[]} */ candles) => {
    const digits = Math.min(18, Math.max(0, 6 - Math.floor(Math.log10(candles.at(-1)?.close ?? 1))));
    series.applyOptions({
      priceFormat: { type: "custom", formatter: price, minMove: 10 ** -digits, base: 10 ** digits },
    });
    series.setData(
      candles.map(({ window_start: start, open, high, low, close }) => {
        const time = /** @type {import("lightweight-charts").UTCTimestamp} */ (Date.parse(start) / 1000);
        return { time, open, high, low, close };
      }),
    );
  };
}
