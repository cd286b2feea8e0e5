// `diff` compares `base.folded` with `new.folded`, and `run` was compared with `other`.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

async function assertCompares(page, ...paths) {
  const [base, now] = paths.map((path) => reader.costsOf(reader.folded(path)));
  const shown = await reader.table(page, "Base total", "New total", "Self change");
  for (const name of new Set([...base.keys(), ...now.keys()])) {
    const [before, after] = [base, now].map((side) => side.get(name) ?? [0, 0]);
    assert.deepEqual(shown.get(name), [before[1], after[1], after[0] - before[0]], name);
  }
}

await withPage(async (page) => {
  await reader.open(page, "diff/diff.html");
  await assertCompares(page, "base.folded", "new.folded");
  assert.deepEqual(await reader.pointAt(page, 2, 0.1), { name: "a", figure: "10 → 30 (+200.00%)" });
  assert.deepEqual(await reader.pointAt(page, 2, 0.9), { name: "c", figure: "0 → 10 (added)" });
  const [red, , blue] = await page.$eval("#flame", (canvas) => [
    ...canvas.getContext("2d").getImageData(200, 42, 1, 1).data,
  ]);
  assert.ok(red > blue + 50, "what grew is red");
  await page.check("#baseWidths");
  assert.deepEqual(await reader.pointAt(page, 2, 0.9), { name: "b", figure: "5 → 0 (removed)" });

  const order = async () => [...(await reader.table(page)).keys()].join("");
  assert.equal(await order(), "acpb");
  await page.getByRole("button", { name: "Own change" }).click();
  assert.equal(await order(), "bpca", "what shrank can come first");

  await reader.open(page, "run/diff.html");
  for (const phase of ["boot", "workload"]) {
    await page.getByRole("tab", { name: phase }).click();
    await assertCompares(page, `other/stack.${phase}.folded`, `run/stack.${phase}.folded`);
  }
});
