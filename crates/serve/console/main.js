// The frame of the console, and which view the address names.

import { rememberScrolling, viewId, watch } from "./address.js";
import { askForToken } from "./api.js";
import { el } from "./dom.js";
import { server, watchHealth } from "./health.js";
import { reviewPanels } from "./panel.js";
import { focusOn, show } from "./patch.js";
import { connect } from "./push.js";
import { alertsView } from "./views/alerts.js";
import { breakersView } from "./views/breakers.js";
import { checksView } from "./views/checks.js";
import { hotKeysView } from "./views/hot-keys.js";
import { listsView } from "./views/lists.js";
import { overview } from "./views/overview.js";
import { pipelinesView } from "./views/pipelines.js";
import { pricesView } from "./views/prices.js";
import { rulesView } from "./views/rules.js";
import { tablesView } from "./views/tables.js";

/**
 * A view gives its elements, and stops its work when the signal says so.
 * @type {[id: string, title: string, view: (signal: AbortSignal) => Node[]][]}
 */
const VIEWS = [
  ["overview", "Overview", overview],
  ["alerts", "Alerts", alertsView],
  ["rules", "Rules", rulesView],
  ["checks", "Checks", checksView],
  ["lists", "Lists", listsView],
  ["hot-keys", "Hot keys", hotKeysView],
  ["prices", "Prices", pricesView],
  ["breakers", "Breakers", breakersView],
  ["tables", "Tables", tablesView],
  ["pipelines", "Pipelines", pipelinesView],
];

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {number} index @param {AbortSignal} signal */
function open(index, signal) {
  const [current, title, view] = VIEWS[index];
  const isFirst = !part("views").hasChildNodes();
  document.title = `${title} · Weir`;
  const links = VIEWS.map(([id, label]) =>
    el("a", { href: `#${id}`, ariaCurrent: id === current ? "page" : null }, label),
  );
  show(part("views"), ...links);
  part("view").replaceChildren(...view(signal));
  if (isFirst) return;
  focusOn(part("view"));
  scrollTo(0, 0);
}

function showStanding() {
  const isCurrent = reviewPanels();
  const [text, tone] = !server.answers
    ? ["Offline", "bad"]
    : isCurrent
      ? ["Live", "good"]
      : ["Partly stale", "warn"];
  show(part("link"), new Text(text));
  part("link").className = `badge ${tone}`;
}

const always = new AbortController().signal;
part("token").onclick = () => askForToken();
rememberScrolling();
watchHealth(always);
connect();
watch(
  always,
  () =>
    Math.max(
      0,
      VIEWS.findIndex(([id]) => id === viewId()),
    ),
  open,
);
setInterval(showStanding, 500);
