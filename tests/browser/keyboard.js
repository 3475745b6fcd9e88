// A reviewer who uses no pointer. Backstage, an alert arrives for the user who is named.

import assert from "node:assert/strict";
import { backstage, inBrowser, settles } from "./browser.js";

await inBrowser(async (page, url) => {
  const focused = () =>
    page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent");
  /** @param {string} name @param {number} most */
  const tabTo = async (name, most) => {
    for (let tabs = 0; (await focused()) !== name; tabs++) {
      assert.ok(tabs < most, `${name} is more than ${most} tabs away, at ${await focused()}`);
      await page.keyboard.press("Tab");
    }
  };
  await page.goto(`${url}/#alerts`);
  await page.getByText("Page 1 of 3").waitFor();
  const [first, , third, fourth] = await page.getByRole("link", { name: /^user-/ }).allInnerTexts();
  await tabTo(first, 6);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  assert.equal(await focused(), third);

  await backstage("newcomer");
  await page.getByRole("link", { name: "newcomer" }).waitFor();
  assert.equal(await focused(), third);

  await page.keyboard.press("Enter");
  await page.getByText(/^Restricted until/).waitFor();
  await page.getByRole("article").waitFor();
  await tabTo("Your name", 1);
  await page.keyboard.type("on call");
  await tabTo("Lift restriction", 3);
  await page.keyboard.press("Enter");
  await settles(focused, "Next subject");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: fourth, exact: true }).waitFor();
  await tabTo("Your name", 1);

  await page.keyboard.press("Escape");
  await page.getByRole("heading", { name: fourth, exact: true }).waitFor({ state: "detached" });
  assert.equal(await focused(), fourth);
});
