// A function and a console line in `run`, and a frame in `diff`, hold the markup that is given.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const markup = process.argv[2];

await withPage(async (page) => {
  for (const path of ["diff/diff.html", "run/flamegraph.html"]) {
    await reader.open(page, path, new URLSearchParams({ search: markup }));
    assert.deepEqual([...(await reader.table(page)).keys()], [markup]);
    assert.equal(await reader.text(page, "chosen"), markup);
    assert.equal(await page.locator("img").count(), 0);
  }
  const lines = await page.getByRole("option").allTextContents();
  assert.ok(lines.at(-1).endsWith(markup), lines.at(-1));
});
