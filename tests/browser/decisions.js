// Double clicks, an alert that arrives meanwhile, a lost answer and a colleague who was quicker.

import assert from "node:assert/strict";
import { backstage, inBrowser, settles } from "./browser.js";

await inBrowser(async (page, url) => {
  /** @param {string} name */
  const button = (name) => page.getByRole("button", { name, exact: true });
  /** @param {string} user */
  const open = async (user) => {
    await page.goto(`${url}/#alerts?subject_type=user&subject=${user}`);
    await page.getByRole("heading", { name: user }).waitFor();
    await page.getByRole("article").waitFor();
    await page.getByText(/^Restricted until/).waitFor();
  };

  await page.goto(`${url}/#breakers`);
  await page.getByLabel("Your name").fill("on call");
  await button("Restore").nth(1).waitFor();
  await button("Restore").first().click();
  // A second Enter, and the second half of a double click, come when the next row has moved up.
  await button("Restore").nth(1).waitFor({ state: "detached" });
  await page.keyboard.press("Enter");
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.getByRole("cell", { name: "restored" }).waitFor();

  await open("user-0");
  await button("Confirm").dblclick();
  await page.getByText("Recorded as confirmed.").waitFor();

  await open("user-1");
  await page.getByLabel("Note").fill("travelling");
  await backstage("user-1");
  await page.getByText("A new alert has arrived.").waitFor();
  assert.ok(await button("Lift restriction").isDisabled());
  assert.equal(await page.getByLabel("Note").inputValue(), "travelling");
  await page.getByRole("article").filter({ hasText: "rule0" }).getByText("new", { exact: true }).waitFor();
  await button("Include in my decision").click();
  await button("Lift restriction").click();
  await page.getByText("Not restricted").waitFor();
  await settles(() => button("Confirm").isDisabled(), true);

  await open("user-2");
  await page.route(/v1\/reviews\?$/, async (route) => {
    await route.fetch();
    await route.abort();
  });
  await button("Lift restriction").click();
  await page.getByText("It is not known whether this took effect").waitFor();
  await page.getByText("Not restricted").waitFor();
  await page.unrouteAll();

  await open("user-3");
  await page.route(/v1\/reviews\?$/, async (route) => {
    const data = { subject_type: "user", subject: "user-3", decision: "lift", reviewer: "a colleague" };
    await page.request.post(`${url}/v1/reviews`, { data });
    await route.continue();
  });
  await button("Confirm").click();
  await page.getByText("Not done: these alerts have been lifted by a colleague").waitFor();
  await page.getByText("Not restricted").waitFor();

  // It is served, but not listed among the sinks.
  await page.goto(`${url}/#tables?table=reviews`);
  await page.getByRole("cell", { name: "a colleague" }).waitFor();
});
