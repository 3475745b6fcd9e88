// The live index prices, beside the chart of one.

import { addressWith } from "../address.js";
import { badge, card, count, el, empty, name, price } from "../dom.js";
import { Panel } from "../panel.js";
import { table } from "../table.js";
import { chartCard, followPrices, PIPELINE } from "./chart.js";

/** @import {Price} from "./chart.js" */

/** @param {AbortSignal} signal */
export function pricesView(signal) {
  const panel = new Panel(signal, "Prices are", { fedBy: PIPELINE });
  const chart = chartCard(signal, true);
  /** @param {Price[]} prices */
  const draw = (prices) => {
    if (!prices.length)
      return panel.show(empty("No live prices", "They show here once index_prices.sql has read trades."), {
        isPushed: true,
      });
    const list = table(
      prices.sort((a, b) => a.symbol.localeCompare(b.symbol, "en", { numeric: true })),
      [
        [
          "Symbol",
          ({ symbol }) => el("a", { href: addressWith({ symbol, exchange: null }) }, name(symbol)),
          "wide",
        ],
        ["Price", (row) => price(row.price), "number"],
        ["Sources", (row) => count(row.sources), "number"],
        ["Clamped", (row) => (row.clamped ? badge(count(row.clamped), "warn") : "0"), "number"],
      ],
      { key: (row) => row.symbol, isChosen: (row) => row.symbol === chart.symbol() },
    );
    panel.show(list, { asOf: Math.max(...prices.map((row) => Date.parse(row.window_end))), isPushed: true });
  };
  followPrices(signal, draw, (error) => panel.fail(error));
  return [el("div", { className: "split" }, chart.element, card("Live index", [panel.age], panel.element))];
}
