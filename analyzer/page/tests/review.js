// A reviewer with nothing but a check's folders. In `same` the kernel is the baseline's. In `grown`,
// `review.c` has more rounds in the line that the arguments give.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const [place, source] = process.argv.slice(2);
const { numberIn, text } = reader;

/** Every function's figures must be those of `diff.json`, and only sure changes may have a colour. */
async function assertFigures(page, folder) {
  const [workload] = reader.json(`${folder}/diff.json`).phases;
  const shown = await reader.table(
    page,
    "Own change",
    "Self change",
    "Total change",
    "Base total",
    "New total",
  );
  const classes = await page.$$eval("#functions tr", (rows) =>
    rows.map((row) => [
      row.lastChild.textContent,
      [...row.cells].slice(0, 3).map((it) => !it.matches(".noise")),
    ]),
  );
  assert.ok(shown.size > 4);
  for (const [name, isColoured] of classes) {
    const entry = workload.functions.find((it) => it.name === name);
    const costs = entry ? [entry.own, entry.self, entry.total] : [];
    const figures = entry
      ? [...costs.map((it) => it.change), entry.total.base, entry.total.new]
      : [0, 0, 0];
    const isLeftOut = entry?.total.base === 0 && !costs.some((it) => it.significant);
    const expected = isLeftOut ? [null, null, null, null, entry.total.new] : figures;
    assert.deepEqual(shown.get(name).slice(0, figures.length), expected, name);
    assert.deepEqual(
      isColoured,
      entry ? costs.map((it) => it.significant) : [false, false, false],
      name,
    );
  }
  return shown;
}

/** The rows of the flame graph's pixels that have some red. */
const redRows = (page) =>
  page.$eval("#flame", (canvas) => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const rows = new Set();
    for (let at = 0; at < data.length; at += 4) {
      if (data[at] > 200 && data[at] > data[at + 2] + 60) rows.add(Math.floor(at / 4 / width));
    }
    return rows.size;
  });

await withPage(async (page) => {
  await reader.open(page, "same/diff.html");
  const shown = await assertFigures(page, "same");
  const reply = reader
    .csv("same/hotspots.csv")
    .find((it) => it.phase === "workload" && it.function === "reply");
  assert.deepEqual(shown.get("reply").slice(3), [reply.total, reply.total].map(Number));
  assert.match(await text(page, "verdict"), /^Passed/);
  assert.equal(await page.locator(".grew, .shrank").count(), 0);
  assert.equal(await redRows(page), 0);

  await reader.open(page, "grown/diff.html");
  await assertFigures(page, "grown");
  assert.ok((await redRows(page)) > 0);
  assert.match(await text(page, "verdict"), /^Failed/);
  assert.match(await text(page, "limits"), /workload costs .*the limit is \+0\.1%/);
  const compared = await text(page, "compared");
  for (const fact of [
    ...Object.values(reader.json("grown/diff.json").compared).flat(),
    "counted",
    "deterministic",
    "+changes",
    "qemu-system-riscv64",
  ]) {
    assert.ok(compared.includes(fact), fact);
  }
  assert.deepEqual(await reader.rowsOf(page, "#metrics", "guest"), [
    ["0", "400,000", "400,000", "checked"],
  ]);

  // The first screen has the cause, its path and its line.
  const cause = page.locator("#causes li").first();
  assert.match(await cause.textContent(), /checksum_start → guest_main → receive → checksum/);
  const line = cause.locator("tr").first();
  assert.ok((await line.textContent()).includes(`${place} ${source}`));
  assert.ok((await line.boundingBox()).y < page.viewportSize().height);

  // One click shows all of the function's lines, and a second its instructions.
  await cause.getByRole("button", { name: "checksum" }).click();
  const [[growth, , , first], ...others] = await reader.rowsOf(page, "#details", "Lines");
  assert.ok(
    first.startsWith(`${place} ${source}`) && Math.abs(numberIn(growth) - 200_000) < 10,
    first,
  );
  assert.ok(others.length > 2 && others.every(([change]) => Math.abs(numberIn(change)) < 10));
  await page.getByRole("link", { name: "Instructions" }).click();
  await page.waitForSelector("#instructions tr");
  const costs = (await reader.rowsOf(page, "#code", "Instruction")).map(([cost]) => cost);
  assert.equal(await text(page, "code-of"), "checksum");
  assert.equal(costs.filter((cost) => cost === "200,000").length, 2);
});
