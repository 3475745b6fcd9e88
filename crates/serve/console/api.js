// Calls the server, with the token that this tab was given.

import { el, messageOf } from "./dom.js";

/** @typedef {Record<string, string | number | null | undefined>} Parameters */
/** @template Row @typedef {{rows: Row[], next_cursor: string | null}} Page */

export const token = () => sessionStorage.getItem("token");

export function askForToken() {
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
  const hint =
    "The read token shows everything. The review token can also lift restrictions and degrade services.";
  const dialog = el(
    "dialog",
    { onclose: () => dialog.remove() },
    el("div", { className: "bar" }, el("h2", {}, "Enter a token")),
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
  const response = await fetch(`v1/${path}?${query}`, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    if (!hasAskedForToken) askForToken();
    hasAskedForToken = true;
    throw new Error("This server needs a valid token.");
  }
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `The server answered ${response.status}.`);
}

/** @param {string} path @param {Parameters} parameters */
export const get = async (path, parameters = {}) => (await call(path, parameters)).json();

/** @param {string} path @param {object} body */
export const post = (path, body) => call(path, {}, { method: "POST", body: JSON.stringify(body) });

/** A plain link could not carry the token. @param {string} dataset @param {() => Parameters} parameters */
export function exportButton(dataset, parameters) {
  const button = el("button", { type: "button" }, "Export CSV");
  button.onclick = async () => {
    button.disabled = true;
    try {
      const href = URL.createObjectURL(await (await call(`${dataset}.csv`, parameters())).blob());
      el("a", { href, download: `${dataset}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      alert(`The export failed. ${messageOf(error)}`);
    }
    button.disabled = false;
  };
  return button;
}

/** Runs `work` now and after each pause. @param {number} pauseMs @param {AbortSignal} signal @param {() => Promise<void>} work */
export async function repeat(pauseMs, signal, work) {
  while (!signal.aborted) {
    await work();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
