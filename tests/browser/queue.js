// A reviewer works through 1,136 restricted users. Backstage, a colleague confirms the first so many.

import assert from "node:assert/strict";
import { backstage, cardOf, exported, inBrowser, settles } from "./browser.js";

await inBrowser(async (page, url) => {
  const queue = cardOf(page, "Alert queue");
  const total = () => queue.locator(".bar .badge").first().innerText();
  const scrolled = () => page.evaluate("Math.round(scrollY)");
  await page.goto(`${url}/#alerts?page=23`);
  await settles(total, "1,136");
  await queue.getByText("Page 23 of 23").waitFor();
  assert.equal(await queue.getByRole("link", { name: /^user-/ }).count(), 36);

  await page.getByLabel("Status").selectOption("All");
  await page.getByRole("link", { name: "Next page" }).click();
  await queue.getByText("Page 2 of 23").waitFor();
  await queue
    .getByRole("link", { name: /^user-/ })
    .nth(40)
    .click();
  await page.getByText(/^Restricted until/).waitFor();
  const depth = await scrolled();
  assert.ok(depth > 500);
  assert.match(page.url(), /status=all&page=2&subject_type=user/);
  const lift = await page.getByRole("button", { name: "Lift restriction" }).boundingBox();
  assert.ok(lift && lift.y > 0 && lift.y < 900, "the form is out of view");
  await page.reload();
  await queue.locator("tr.chosen").waitFor();
  await settles(scrolled, depth);

  await page.goto(`${url}/#alerts`);
  await backstage("1000");
  await settles(total, "136");
  const [header, ...lines] = await exported(queue);
  assert.match(header, /,status$/);
  assert.deepEqual([lines.length, lines.filter((line) => line.endsWith(",open")).length], [136, 136]);

  await page.getByLabel("Find a subject").fill("user-777 ");
  await page.keyboard.press("Enter");
  await settles(total, "1");
  await queue.getByRole("row", { name: "user-777" }).getByText("confirmed").waitFor();

  await backstage("1136");
  await page.goto(`${url}/#alerts`);
  await page.reload();
  await page.getByText("All caught up").waitFor();
  await page.getByLabel("Status").selectOption("Confirmed");
  await settles(total, "1,136");
});
