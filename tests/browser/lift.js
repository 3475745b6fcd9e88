// A reviewer signs in, finds a restricted user in the queue and lifts the restriction.

import assert from "node:assert/strict";
import { inBrowser } from "./browser.js";

await inBrowser(async (page, _url, [token, user, note]) => {
  await page.getByRole("dialog").getByLabel("Token").fill("not-a-token-of-this-server");
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("dialog").getByText("That token is wrong").waitFor();
  await page.getByRole("dialog").getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByRole("heading", { name: "login_anomalies" }).waitFor();
  await page.getByRole("link", { name: user, exact: true }).click();
  await page.getByText(/^Restricted until/).waitFor();
  await page.getByRole("article").filter({ hasText: "many_ips" }).getByText("10.0.0.4").waitFor();
  await page.getByLabel("Your name").fill("on call");
  await page.getByLabel("Note").fill(note);
  await page.getByRole("button", { name: "Lift restriction" }).click();
  await page.getByText("Not restricted").waitFor();
  await page.getByRole("cell", { name: note, exact: true }).waitFor();
  await page.getByText("All caught up").waitFor();
  assert.equal(await page.locator("main img, main b").count(), 0, "text became markup");
});
