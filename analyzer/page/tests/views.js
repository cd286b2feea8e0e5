// Tabs, zoom, search, the table and the details. `run` is the demo, with a focus.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const { folded, numberIn, text, weightOf } = reader;
const stacks = folded("run/stack.folded");
const COMPRESS = "demo_kernel::algorithms::lz::compress";

await withPage(async (page) => {
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await reader.open(page, "run/flamegraph.html");
  assert.equal(requests.length, 1, "the page loads nothing else");
  await reader.assertShows(page, "run/stack.folded");
  const report = JSON.parse(readFileSync("run/report.json", "utf8"));
  const own = await reader.table(page, "Own");
  for (const hot of report.phases[1].hottest) assert.deepEqual(own.get(hot.name), [hot.own]);

  for (const view of ["boot", "post", "focus", "workload"]) {
    await page.getByRole("tab", { name: view }).click();
    await reader.assertShows(page, `run/stack.${view}.folded`);
  }

  const path = await reader.assertWidestPath(page, stacks);
  await page.keyboard.press("Enter");
  await page.reload();
  assert.equal((await reader.described(page)).name, path.at(-1), "the zoom is in the URL");
  await page.keyboard.press("Escape");
  const [left, right] = [await reader.pointAt(page, 3, 0.1), await reader.pointAt(page, 3, 0.9)];
  assert.notEqual(left.name, right.name);
  await page.mouse.down();
  await page.mouse.up();
  assert.deepEqual(await reader.pointAt(page, 3, 0.1), right, "a zoomed frame fills the width");
  await page.goBack();
  assert.deepEqual(await reader.pointAt(page, 3, 0.1), left);

  await page.keyboard.press("i");
  const inverted = stacks.map(({ frames, weight }) => ({ frames: [...frames].reverse(), weight }));
  await reader.assertWidestPath(page, inverted);

  await page.keyboard.press("/");
  await page.keyboard.type("lz::|sort");
  await page.keyboard.press("Enter");
  const isMatch = (name) => /lz::|sort/i.test(name);
  const matched = weightOf(stacks, (frames) => frames.some(isMatch));
  assert.equal(numberIn(await text(page, "matched")), matched);
  await page.getByRole("button", { name: "Total" }).click();
  const listed = await reader.table(page, "Total");
  assert.ok([...listed.keys()].every(isMatch));
  const totals = [...listed.values()].flat();
  assert.deepEqual(
    totals,
    [...totals].sort((a, b) => b - a),
  );

  await page.locator("#functions").getByRole("button", { name: COMPRESS, exact: true }).click();
  const rows = (title) => reader.rowsOf(page, "#details", title);
  for (const [caption, step] of [
    ["Callers", -1],
    ["Callees", 1],
  ]) {
    const [[figure, name]] = await rows(caption);
    const isNeighbour = (f) => f.some((each, at) => each === COMPRESS && f[at + step] === name);
    assert.equal(numberIn(figure), weightOf(stacks, isNeighbour), caption);
  }
  const hottest = (await rows("Hottest lines"))[0].at(-1);
  const [, line, quoted] = /^lz\.rs:(\d+) (.+)$/.exec(hottest);
  const source = new URL("../../../examples/demo-kernel/src/algorithms/lz.rs", import.meta.url);
  assert.equal(quoted, readFileSync(source, "utf8").split("\n")[line - 1].trim());

  const background = () => page.$eval("body", (body) => getComputedStyle(body).backgroundColor);
  const light = await background();
  await page.click("#theme");
  assert.notEqual(await background(), light);
});
