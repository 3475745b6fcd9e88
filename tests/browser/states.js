// The overview shows each of the given texts, such as those of its empty and error states.

import { inBrowser } from "./browser.js";

await inBrowser(async (page, _url, texts) => {
  for (const text of texts) await page.getByText(text).first().waitFor();
});
