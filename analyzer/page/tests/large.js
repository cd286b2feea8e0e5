// `run` has too many samples to keep apart, and `cut` is the same with a workload of two lines.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

await withPage(async (page) => {
  await reader.open(page, "run/flamegraph.html");
  const [{ samples, stepMicros }] = reader.dataOf("run/flamegraph.html").events;
  assert.ok(stepMicros > 1 && samples.weight.length <= 250_000, "the samples were merged");
  await reader.assertShows(page, "run/stack.folded");
  const position = { x: 150, y: 8 };
  await page.getByRole("option", { name: "demo: timer at" }).click({ position });
  await page.keyboard.press("Shift+ArrowDown");
  await reader.assertShows(page, "cut/stack.workload.folded");
});
