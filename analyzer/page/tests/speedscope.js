// Loads `run`'s export in speedscope's own viewer. The run is grouped by mode.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import { costsOf, folded, numberIn } from "./reader.js";

const viewer = new URL("../node_modules/speedscope/dist/release/index.html", import.meta.url);
const costs = costsOf(folded("run/stack.folded").filter(({ frames }) => frames[0] === "kernel"));

await withPage(async (page) => {
  await page.goto(viewer.href);
  await page.setInputFiles("input[type=file]", "run/profile.speedscope.json");
  await page
    .getByText(/^workload, /)
    .first()
    .waitFor();
  if (!(await page.getByText("workload, kernel").first().isVisible()))
    await page.keyboard.press("n");
  await page.getByText("Sandwich").click();
  await page.locator("table > tr").nth(5).waitFor();
  const rows = await page.$$eval("table > tr", (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
  );
  for (const [total, self, name] of rows) {
    assert.deepEqual([self, total].map(numberIn), costs.get(name.replaceAll(";", ":")), name);
  }
});
