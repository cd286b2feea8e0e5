// Each control must do what its flag did to the folder of the same name.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

await withPage(async (page) => {
  for (const [control, value] of JSON.parse(process.argv[2])) {
    await reader.open(page, "run/flamegraph.html");
    if (value) await reader.type(page, control, value);
    else await page.check(`#${control}`);
    await reader.assertShows(page, `${control}/stack.folded`, 1);
    await reader.assertWidestPath(page, reader.folded(`${control}/stack.folded`));
  }

  await reader.open(page, "run/flamegraph.html", "remove=(&zoom=nothing&lines=x&tab=none");
  assert.equal(await page.getAttribute("#remove", "aria-invalid"), "true");
  await page.getByRole("tab", { name: "workload" }).click();
  await reader.assertShows(page, "run/stack.folded", 1);
});
