// Every view of the demo shows live results. A second argument names a screenshot to save.

import assert from "node:assert/strict";
import { inBrowser } from "./browser.js";

await inBrowser(async (page, _url, [screenshot]) => {
  /** @param {string} name */
  const open = (name) => page.getByRole("navigation").getByRole("link", { name }).click();
  await page.getByText("running").nth(3).waitFor();
  await page.locator(".chart canvas").first().waitFor();
  await page.getByText("password_spray").waitFor();
  const asOf = await page.getByText(/^as of/).innerText();
  await page.getByText(asOf).waitFor({ state: "detached" });
  if (screenshot) await page.screenshot({ path: screenshot, fullPage: true });

  await open("Hot keys");
  await page.locator("main td a").first().click();
  await page.getByRole("columnheader", { name: "Window end" }).waitFor();

  await open("Prices");
  await page.getByRole("link", { name: "COIN2-USD" }).click();
  await page.locator("tr.chosen", { hasText: "COIN2-USD" }).waitFor();
  await page.getByLabel("Source").selectOption({ index: 1 });
  await page.getByLabel("Interval").selectOption("5m");
  await page.locator(".chart canvas").first().waitFor();

  await open("Pipelines");
  await page.getByText("Records read").nth(3).waitFor();

  await open("Alerts");
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Export CSV" }).click();
  assert.equal((await download).suggestedFilename(), "alerts.csv");
  await page.getByRole("row", { name: "password_spray" }).getByRole("link").click();
  await page.getByLabel("Your name").fill("on call");
  await page.getByRole("button", { name: "Lift restriction" }).click();
  await page.getByText("Not restricted").waitFor();
});
