// Console lines and times. `cut` is `run`, with its workload cut at the ends of two console lines.
// `timed` is `run` between the first two arguments. The third is the time of the last sample.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const [start, stop, last] = process.argv.slice(2).map(Number);
/** The width of the labels on the timeline's left. */
const GUTTER = 52;

await withPage(async (page) => {
  const line = (name) => page.getByRole("option", { name });
  const position = { x: 150, y: 8 };
  const total = async () => reader.numberIn(await reader.text(page, "total"));
  await reader.open(page, "run/flamegraph.html");
  await line("demo: timer at").click({ position });
  await line("of heap tested").click({ position, modifiers: ["Shift"] });
  await reader.assertShows(page, "cut/stack.workload.folded");
  await page.reload();
  await reader.assertShows(page, "cut/stack.workload.folded");

  await line("demo: mounted").click({ position });
  await page.keyboard.press("Shift+End");
  await reader.assertShows(page, "cut/stack.post.folded");
  assert.match(await page.getByRole("tab", { selected: true }).textContent(), /^run/);

  await page.click("#clear");
  const whole = await total();
  const { x, y, width } = await page.locator("#timeline").boundingBox();
  await page.mouse.move(x + GUTTER + ((width - GUTTER) * (start + stop)) / 2 / last, y + 30);
  await page.mouse.down();
  await page.mouse.move(x - 5, y + 30, { steps: 3 });
  await page.mouse.up();
  const early = await total();
  assert.ok(early > 0 && early < whole);
  assert.ok(await page.getByRole("option", { selected: true }).count());
  const end = Number(/time=0-(\d+)/.exec(page.url())[1]);
  await reader.open(page, "run/flamegraph.html", `tab=run&time=${end + 1}-${10 ** 12}`);
  assert.equal(early + (await total()), whole);

  await reader.open(page, "run/flamegraph.html", `tab=run&time=${start}-${stop - 1}`);
  await reader.assertShows(page, "timed/stack.focus.folded");
});
