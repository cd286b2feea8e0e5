// The table of benchmarks of `suite.c`, in a run's page and in that of its diff.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

await withPage(async (page) => {
  const names = () => page.locator("#benchmarks button").allTextContents();
  await reader.open(page, "run/flamegraph.html");
  assert.deepEqual((await names()).slice(0, 3), ["small", "medium", "large"]);
  assert.equal(await reader.text(page, "suite-note"), "100 of 204 are listed");
  await page.locator("#suite-headings").getByRole("button", { name: "total" }).click();
  assert.equal((await names())[0], "large");

  await page.locator("#suite-filter").fill("MED");
  await page.locator("#benchmarks").getByRole("button", { name: "medium" }).click();
  assert.equal(await reader.text(page, "scope"), "The whole benchmark medium");
  assert.match(await reader.text(page, "total"), /^20,2\d\d instructions, 202\.\d per byte$/);
  assert.equal((await reader.table(page, "Self")).get("bench_medium")[0], 20_201);
  await page.reload();
  assert.equal(await reader.text(page, "scope"), "The whole benchmark medium");
  await page.getByRole("button", { name: "Show the whole run" }).click();
  assert.equal(await reader.text(page, "scope"), "The whole run");

  await reader.open(page, "run/diff.html");
  const [first, second] = await names();
  assert.ok(first.startsWith("=<b>x</b>") && second === "medium", first);
  assert.equal(await page.locator("#suite b").count(), 0);
  assert.match(await page.locator("#benchmarks tr.chosen").textContent(), /regressed$/);
  assert.match(await page.locator("#causes li").first().textContent(), /^\+200 .*bench_extra/);
});
