// At 390 px nothing lies off screen, and a subject opens with its form in view.

import assert from "node:assert/strict";
import { inBrowser, settles } from "./browser.js";

const [WIDTH, HEIGHT] = [390, 844];
const OFF_SCREEN = `[...document.querySelectorAll("a, button, input, select, .badge, .scroll td")]
  .filter((element) => element.getBoundingClientRect().right > ${WIDTH}).map((element) => element.outerHTML)`;

await inBrowser(async (page, url) => {
  await page.setViewportSize({ width: WIDTH, height: HEIGHT });
  const menu = await page.getByRole("navigation").getByRole("link").all();
  assert.equal(menu.length, 10);
  const fits = async () => {
    await settles(() => page.getByText("Loading…").count(), 0);
    assert.deepEqual(await page.evaluate(OFF_SCREEN), [], page.url());
  };
  for (const link of menu) {
    await link.click();
    await fits();
  }
  for (const view of ["lists?list=blocked_users", "tables?table=login_alerts"]) {
    await page.goto(`${url}/#${view}`);
    await fits();
  }

  await page.goto(`${url}/#alerts`);
  const row = page.getByRole("link", { name: /^user-/ }).nth(30);
  await row.scrollIntoViewIfNeeded();
  const depth = await page.evaluate("Math.round(scrollY)");
  await row.click();
  await page.getByText(/^Restricted until/).waitFor();
  await fits();
  const lift = page.getByRole("button", { name: "Lift restriction" });
  const box = await lift.boundingBox();
  assert.ok(box && box.y > 0 && box.y + box.height < HEIGHT, "Lift is out of view");
  await page.getByLabel("Your name").fill("on call");
  await lift.click();
  await page.getByText("Not restricted").waitFor();
  await page.goBack();
  await settles(() => page.evaluate("Math.round(scrollY)"), depth);
});
