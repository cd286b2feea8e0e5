// The traced calls of `timed_calls.c`, of which `serve` has a few slow ones.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

await withPage(async (page) => {
  await reader.open(page, "run/flamegraph.html");
  const row = page.locator("#calls tr", { has: page.getByRole("button", { name: "serve" }) });
  const cells = await row.locator("td").allTextContents();
  assert.deepEqual(cells.slice(0, 4).map(reader.numberIn), [1000, 101, 10001, 400001]);
  const heights = await row
    .locator(".histogram")
    .first()
    .locator("i")
    .evaluateAll((bars) => bars.map((bar) => bar.offsetHeight));
  assert.equal(heights.filter(Boolean).length, 3);
  assert.ok(heights[0] > heights.at(-1) && heights.at(-1) > 0);

  await row.getByRole("button").click();
  const slowest = page.locator("#slowest button").first();
  assert.match(await slowest.textContent(), /^400,001 instructions.*after line 2serve ← rarely/);
  await slowest.click();
  assert.equal(await slowest.getAttribute("aria-pressed"), "true");
  const [own] = (await reader.table(page, "Self")).get("serve");
  assert.ok(Math.abs(own - 400_000) <= 10_000, `the selection has ${own} of serve`);
  assert.match(
    await page.getByRole("option", { selected: true, name: "halfway" }).textContent(),
    /halfway/,
  );
  await page.reload();
  assert.equal(await reader.text(page, "slowest-of"), "serve");

  await page.getByRole("tab", { name: "boot" }).click();
  assert.equal(reader.numberIn(await row.locator("td").first().textContent()), 7);
});
