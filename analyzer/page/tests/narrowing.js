// One of the page's lists, which the argument names. `grouped` is `run` with a root frame for the same.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const key = process.argv[2];
const groups = new Map();
for (const stack of reader.folded("grouped/stack.folded")) {
  groups.set(stack.frames[0], [...(groups.get(stack.frames[0]) ?? []), stack]);
}
const timeline = (page) => page.$eval("#timeline", (canvas) => canvas.toDataURL());

await withPage(async (page) => {
  await reader.open(page, "run/flamegraph.html");
  assert.ok(groups.size > 1);
  const pictures = new Set([await timeline(page)]);
  await page.keyboard.press("s");
  assert.equal(await page.evaluate(() => document.activeElement.tagName), "SELECT");
  for (const [name, grouped] of groups) {
    const stacks = grouped.map(({ frames, weight }) => ({ frames: frames.slice(1), weight }));
    await page.selectOption(`#${key}`, name);
    await page.reload();
    await reader.assertShowsStacks(page, stacks);
    await reader.assertWidestPath(page, stacks);
    pictures.add(await timeline(page));

    // A zoom into the same root selects the same.
    await reader.open(page, "grouped/flamegraph.html", new URLSearchParams({ zoom: name }));
    await reader.assertShowsStacks(page, grouped, 1);
    await reader.open(page, "run/flamegraph.html");
  }
  assert.equal(pictures.size, groups.size + 1, "the timeline follows");
  await reader.assertShows(page, "run/stack.folded");
});
