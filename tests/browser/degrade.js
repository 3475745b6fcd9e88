// An operator degrades one service for two hours, and restores another that the pipeline has cut off.

import assert from "node:assert/strict";
import { inBrowser } from "./browser.js";

await inBrowser(async (page, _url, [healthy, failing, screenshot]) => {
  await page.getByRole("navigation").getByRole("link", { name: "Breakers" }).click();
  await page.getByText("failure_count").waitFor();
  await page.getByLabel("Service").fill(healthy);
  await page.getByLabel("Duration").selectOption("7200");
  await page.getByLabel("Your name").fill("on call");
  await page.getByLabel("Note").fill("<b>maintenance</b>");
  await page.getByRole("button", { name: "Degrade" }).click();
  await page.getByRole("row", { name: "manual" }).getByText(healthy).waitFor();
  await page.getByRole("cell", { name: "<b>maintenance</b>" }).waitFor();
  if (screenshot) await page.screenshot({ path: screenshot });
  await page.getByRole("row", { name: failing }).getByRole("button", { name: "Restore" }).click();
  await page.getByText("failure_count").waitFor({ state: "detached" });
  await page.getByRole("cell", { name: "restored" }).waitFor();
  assert.equal(await page.locator("main img, main b").count(), 0, "text became markup");
});
