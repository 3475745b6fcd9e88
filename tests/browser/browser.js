// Opens the console in Chromium for a script that tests/weir/serve starts.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/**
 * Fails if the page throws, breaks its content policy or asks any other host for anything.
 * @param {(page: import("playwright-core").Page, url: string, values: string[]) => Promise<void>} visit
 */
export async function inBrowser(visit) {
  const [url, ...values] = process.argv.slice(2);
  const found = execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"]);
  const browser = await chromium.launch({
    executablePath: found.toString().trim(),
    args: ["--disable-quic"],
  });
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(120_000);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => request.url().includes(url) || faults.push(`asked for ${request.url()}`));
  try {
    await page.goto(url);
    await visit(page, url, values);
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}
