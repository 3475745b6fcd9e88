// The frame of the console, and which view the address names.

import { askForToken } from "./api.js";
import { el } from "./dom.js";
import { connect } from "./push.js";
import { alertsView } from "./views/alerts.js";
import { breakersView } from "./views/breakers.js";
import { hotKeysView } from "./views/hot-keys.js";
import { overview } from "./views/overview.js";
import { pipelinesView } from "./views/pipelines.js";
import { pricesView } from "./views/prices.js";

/**
 * A view gives its elements, and stops its work when the signal says so.
 * @type {[id: string, title: string, view: (signal: AbortSignal, asked: URLSearchParams) => Node[]][]}
 */
const VIEWS = [
  ["overview", "Overview", overview],
  ["alerts", "Alerts", alertsView],
  ["hot-keys", "Hot keys", hotKeysView],
  ["prices", "Prices", pricesView],
  ["breakers", "Breakers", breakersView],
  ["pipelines", "Pipelines", pipelinesView],
];

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let shown = new AbortController();

function route() {
  const [asked, query] = location.hash.slice(1).split("?");
  const [current, title, view] = VIEWS.find(([id]) => id === asked) ?? VIEWS[0];
  shown.abort();
  shown = new AbortController();
  document.title = `${title} · Weir`;
  part("views").replaceChildren(
    ...VIEWS.map(([id, label]) =>
      el("a", { href: `#${id}`, ariaCurrent: id === current ? "page" : null }, label),
    ),
  );
  part("view").replaceChildren(...view(shown.signal, new URLSearchParams(query)));
}

part("token").onclick = askForToken;
addEventListener("hashchange", route);
connect((isLive) => {
  part("link").textContent = isLive ? "Live" : "Offline";
  part("link").className = `badge ${isLive ? "good" : "bad"}`;
});
route();
