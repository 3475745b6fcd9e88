// Index prices and their candles.

import { exportButton, get } from "../api.js";
import { badge, card, count, el, empty, failure, loading, name, price, select, show, table } from "../dom.js";
import { follow } from "../push.js";
import { CandlestickSeries, createChart } from "../vendor/lightweight-charts.js";

/** @typedef {{window_end: string, symbol: string, price: number, sources: number, clamped: number}} Price */
/** @typedef {{window_start: string, exchange?: string, open: number, high: number, low: number, close: number}} Candle */

const INTERVALS = ["1m", "5m", "1h", "1d"];

/** @param {AbortSignal} signal @param {URLSearchParams} asked */
export function pricesView(signal, asked) {
  const body = el("div", {}, loading());
  const chart = chartCard(signal, asked.get("symbol"), true);
  /** @param {Price[]} prices */
  const draw = (prices) => {
    /** @param {string} symbol */
    const link = (symbol) => el("a", { href: `#prices?${new URLSearchParams({ symbol })}` }, name(symbol));
    const list = table(
      inOrder(prices),
      [
        ["Symbol", (row) => link(row.symbol), "wide"],
        ["Price", (row) => price(row.price), "number"],
        ["Sources", (row) => count(row.sources), "number"],
        ["Clamped", (row) => (row.clamped ? badge(count(row.clamped), "warn") : "0"), "number"],
      ],
      (row) => row.symbol === chart.symbol(),
    );
    show(body, prices.length ? list : noPrices());
  };
  follow({ channel: "prices" }, signal, {
    identity: (row) => row.symbol,
    draw,
    fail: (error) => show(body, failure("Prices are unavailable", error)),
  });
  return [el("div", { className: "split" }, chart.element, card("Live index", [], body))];
}

const noPrices = () => empty("No live prices", "They show here once index_prices.sql has read trades.");

/** @param {Price[]} prices */
const inOrder = (prices) => prices.sort((a, b) => a.symbol.localeCompare(b.symbol, "en", { numeric: true }));

/** @param {AbortSignal} signal @param {string | null} asked */
export function chartCard(signal, asked = null, isTall = false) {
  const symbols = select("Symbol", asked === null ? [] : [[asked, asked]]);
  const sources = select("Source", [["", "Index"]]);
  const intervals = select(
    "Interval",
    INTERVALS.map((interval) => [interval, interval]),
  );
  const quote = el("span", { className: "quote" });
  const [state, canvas] = [
    el("div", {}, loading()),
    el("div", { className: isTall ? "chart tall" : "chart" }),
  ];
  const series = candleSeries(canvas, signal);
  /** @param {Node | null} message */
  const say = (message) => {
    canvas.hidden = message !== null;
    state.replaceChildren(message ?? "");
  };
  say(loading());

  const chosen = () => ({
    symbol: symbols.value,
    interval: intervals.value,
    ...(sources.value ? { exchange: sources.value } : {}),
  });
  let charted = new AbortController();
  const chart = () => {
    charted.abort();
    charted = new AbortController();
    say(loading());
    if (symbols.length) followCandles(chosen(), AbortSignal.any([signal, charted.signal]), series, say);
    else say(noPrices());
  };
  const chooseSymbol = async () => {
    const symbol = symbols.value;
    sources.length = 1;
    quote.textContent = "";
    chart();
    /** @type {{rows: Candle[]}} The chart reports a fault of the same store. */
    const { rows } = await get("candles", { symbol }).catch(() => ({ rows: [] }));
    if (symbols.value !== symbol || sources.length > 1) return;
    for (const value of new Set(rows.map((row) => row.exchange).sort()))
      sources.add(el("option", { value }, value ?? ""));
  };
  symbols.onchange = chooseSymbol;
  sources.onchange = intervals.onchange = chart;
  if (asked !== null) chooseSymbol();

  /** @param {Price[]} prices */
  const draw = (prices) => {
    const known = new Set([...symbols.options].map((option) => option.value));
    for (const { symbol } of inOrder(prices))
      if (!known.has(symbol)) symbols.add(el("option", { value: symbol }, symbol));
    if (!symbols.length) say(noPrices());
    else if (!known.size) chooseSymbol();
    for (const choice of [symbols, sources, intervals]) choice.hidden = !symbols.length;
    const live = prices.find((row) => row.symbol === symbols.value);
    quote.textContent = live ? price(live.price) : "";
  };
  /** @param {string} error */
  const fail = (error) => {
    draw([]);
    if (!symbols.length) say(failure("Prices are unavailable", error));
  };
  follow({ channel: "prices" }, signal, { identity: (row) => row.symbol, draw, fail });
  const download = isTall && exportButton("prices", () => ({ symbol: symbols.value }));
  const element = card("Index price", [quote, symbols, sources, intervals, download], state, canvas);
  return { element, symbol: () => symbols.value };
}

/**
 * The history is read after each snapshot, so that it also fills the gap of a lost connection.
 * @param {Record<string, string>} chosen @param {AbortSignal} signal
 * @param {ReturnType<typeof candleSeries>} series @param {(message: Node | null) => void} say
 */
function followCandles(chosen, signal, series, say) {
  /** @type {Promise<{rows: Candle[]}> | null} */
  let history = null;
  /** @param {unknown} error */
  const fail = (error) => {
    history = null;
    if (!signal.aborted) say(failure("Candles are unavailable", error));
  };
  /** @param {Candle[]} latest */
  const draw = (latest) => {
    history ??= get(chosen.exchange ? "candles" : "index-candles", { ...chosen, limit: 500 });
    history.then(({ rows }) => {
      if (signal.aborted) return;
      const candles = new Map([...rows, ...latest].map((candle) => [candle.window_start, candle]));
      say(candles.size ? null : empty("No candles yet", "The first one follows the first trade."));
      series([...candles.values()].sort((a, b) => a.window_start.localeCompare(b.window_start)));
    }, fail);
  };
  follow({ channel: "candles", ...chosen }, signal, { identity: (row) => row.window_start, draw, fail });
}

/** Returns the function that draws. @param {HTMLElement} canvas @param {AbortSignal} signal */
function candleSeries(canvas, signal) {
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
