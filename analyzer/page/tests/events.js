// Usage: events.js PAGE. Chooses each of the page's events in the list, and prints what the main tab
// shows for it, as JSON: [{ event, unit, tab, total, functions: { NAME: { HEADING: figure } } }].
// In a diff, `total` is the text that describes the change.

import { withPage } from "./browser.js";
import * as reader from "./reader.js";

await withPage(async (page) => {
  await reader.open(page, process.argv[2]);
  const count = await page.locator("#event option").count();
  const shown = [await reader.summary(page)];
  for (let index = 1; index < count; index++) {
    await page.getByRole("combobox", { name: "Event" }).selectOption({ index });
    shown.push(await reader.summary(page));
  }
  console.log(JSON.stringify(shown));
});
