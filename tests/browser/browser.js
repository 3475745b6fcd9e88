// Opens the console in Chromium for a script that tests/weir/serve starts.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

/** @import {Page} from "playwright-core" */

const PATIENCE_MS = 120_000;

/**
 * Fails if the page throws, breaks its content policy or asks any other host for anything.
 * @param {(page: Page, url: string, values: string[], newPage: () => Promise<Page>) => Promise<void>} visit
 */
export async function inBrowser(visit) {
  const [url, ...values] = process.argv.slice(2);
  const found = execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"]);
  const browser = await chromium.launch({
    executablePath: found.toString().trim(),
    args: ["--disable-quic"],
  });
  /** @type {string[]} */
  const faults = [];
  const newPage = async () =>
    watched(await browser.newPage({ viewport: { width: 1360, height: 900 } }), url, faults);
  const page = await newPage();
  try {
    await page.goto(url);
    await visit(page, url, values, newPage);
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

/** @param {Page} page @param {string} url @param {string[]} faults */
function watched(page, url, faults) {
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => request.url().includes(url) || faults.push(`asked for ${request.url()}`));
  return page;
}

/** Has the test that started this script do something to the services. @param {string} action */
export async function backstage(action) {
  console.log(action);
  await once(process.stdin.ref(), "data");
  process.stdin.unref();
}

/** Waits until `read` gives what is expected. @param {() => Promise<unknown>} read @param {unknown} expected @param {string} [what] */
export async function settles(read, expected, what = "") {
  for (const end = Date.now() + PATIENCE_MS; ; await sleep(200)) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > end) throw new Error(what, { cause: error });
    }
  }
}

/** The lines of the file that a card exports, without quotes. @param {import("playwright-core").Locator} card */
export async function exported(card) {
  const download = card.page().waitForEvent("download");
  await card.getByRole("button", { name: "Export CSV" }).click();
  return readFileSync(await (await download).path(), "utf8")
    .replaceAll('"', "")
    .trim()
    .split(/\r?\n/);
}

/** @param {Page} page @param {string} name */
export const cardOf = (page, name) =>
  page.locator("section", { has: page.getByRole("heading", { name, exact: true }) });
