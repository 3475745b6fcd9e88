// Calls the server, with the token that this tab was given.

import { el, messageOf } from "./dom.js";

/** @typedef {Record<string, string | number | null | undefined>} Parameters */
/** @template Row @typedef {{rows: Row[], next_cursor: string | null, total?: number}} Page */

/** Longer than the server waits for a service, so that its own explanation comes first. */
const PATIENCE_MS = 35_000;
export const NO_ANSWER = "The server does not answer.";

/** The server has answered, with an error. */
export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem("token");

export function askForToken(problem = "") {
  if (document.querySelector("dialog")) return;
  const input = el("input", { type: "password", className: "grow", ariaLabel: "Token", pattern: "[!-~]*" });
  const form = el(
    "form",
    { className: "bar", method: "dialog" },
    input,
    el("button", { className: "primary" }, "Sign in"),
  );
  form.onsubmit = () => {
    sessionStorage.setItem("token", input.value);
    location.reload();
  };
  const hint = "The read token shows everything. A review token can also decide, and edit lists.";
  const dialog = el(
    "dialog",
    { onclose: () => dialog.remove() },
    el("div", { className: "bar" }, el("h2", {}, "Enter a token")),
    el("p", { className: "notice bad", role: "alert" }, problem),
    el("p", { className: "notice muted" }, hint),
    form,
  );
  document.body.append(dialog);
  dialog.showModal();
}

let hasAskedForToken = false;

/** @param {string} path @param {Parameters} parameters @param {RequestInit} options */
async function call(path, parameters, options = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null);
  const query = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  const headers = new Headers(token() ? { authorization: `Bearer ${token()}` } : {});
  const request = { signal: AbortSignal.timeout(PATIENCE_MS), ...options, headers };
  const response = await fetch(`v1/${path}?${query}`, request).catch(unanswered);
  if (response.ok) return response;
  if (response.status === 401) {
    const problem = token() ? "That token is wrong: this server does not know it." : "";
    if (!hasAskedForToken) askForToken(problem);
    hasAskedForToken = true;
    throw new Refusal(problem || "This server needs a token.", response.status);
  }
  const body = await response.json().catch(() => ({}));
  throw new Refusal(body.error ?? `The server answered ${response.status}.`, response.status);
}

/** @returns {never} */
function unanswered() {
  throw new Error(NO_ANSWER);
}

/** @param {string} path @param {Parameters} parameters */
export const get = async (path, parameters = {}) => (await call(path, parameters)).json().catch(unanswered);

/** @param {string} path @param {string | Blob} body @param {Parameters} parameters */
export const post = async (path, body, parameters = {}) =>
  (await call(path, parameters, { method: "POST", body })).json().catch(unanswered);

/** A plain link could not carry the token. @param {() => [path: string, parameters: Parameters]} wanted */
export function exportButton(wanted) {
  const button = el("button", { type: "button" }, "Export CSV");
  button.onclick = async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    const [path, parameters] = wanted();
    try {
      const href = URL.createObjectURL(
        await (await call(`${path}.csv`, parameters, { signal: null })).blob(),
      );
      el("a", { href, download: `${decodeURIComponent(path.replace(/.*\//, ""))}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      alert(`The export failed. ${messageOf(error)}`);
    }
    button.ariaDisabled = null;
  };
  return button;
}

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` now and after each pause. @param {number} pauseMs @param {AbortSignal} signal @param {() => unknown} work */
export async function repeat(pauseMs, signal, work) {
  while (!signal.aborted) {
    await work();
    await pause(pauseMs);
  }
}
