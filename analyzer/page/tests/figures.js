// The page of `run` against its own files. The arguments are "counted" or "sampled", a function, and
// what `annotate` printed for that.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const method = process.argv[2];
const inPhase = (file, phase) => reader.csv(`run/${file}`).filter((row) => row.phase === phase);
const methods = (page) => page.$$eval("#headings th", (cells) => cells.map((cell) => cell.title));

async function assertFunctions(page, phase) {
  const hasEntries = method === "counted";
  const columns = ["Own", "Self", "Total", ...(hasEntries ? ["Entries"] : [])];
  const expected = inPhase("hotspots.csv", phase).map((row) => [
    row.function,
    columns.map((column) => Number(row[column.toLowerCase()])),
  ]);
  assert.ok(expected.length > 0);
  const shown = [...(await reader.table(page, ...columns))];
  assert.deepEqual(
    new Map(shown.map(([name, figures]) => [name, figures.map(Number)])),
    new Map(expected.map(([name, figures]) => [name.replaceAll(";", ":"), figures])),
  );
}

async function assertHottestLines(page) {
  const rows = inPhase("hotspots.csv", "workload").filter((row) => row.hottest_line);
  assert.ok(rows.length > 10);
  for (const row of rows) {
    await page.evaluate(
      (chosen) => (location.hash = new URLSearchParams({ chosen })),
      row.function,
    );
    await page.waitForFunction(
      (name) => document.getElementById("chosen").textContent === name,
      row.function,
    );
    const title = await page.locator("#details .source").first().getAttribute("title");
    assert.equal(title.split("\n")[0], row.hottest_line, row.function);
  }
}

/** The function that is called most has the calls of `call-graph.csv` from its callers. */
async function assertCalls(page) {
  const edges = inPhase("call-graph.csv", "workload");
  const { callee } = edges.reduce((a, b) => (Number(b.calls) > Number(a.calls) ? b : a));
  await page.evaluate((chosen) => (location.hash = new URLSearchParams({ chosen })), callee);
  await page.waitForFunction(
    (name) => document.getElementById("chosen").textContent === name,
    callee,
  );
  const cells = await page
    .locator("#details table", { hasText: "Callers" })
    .locator("td:nth-child(2)")
    .allTextContents();
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
  const expected = sum(
    edges.filter((edge) => edge.callee === callee).map(({ calls }) => Number(calls)),
  );
  assert.equal(sum(cells.map((text) => Number(text.replaceAll(",", "")))), expected);
}

async function assertCategories(page) {
  const rows = inPhase("hotspot_categories.csv", "workload");
  assert.match(
    await reader.text(page, "categories"),
    new RegExp(`${rows[0].category} ${Number(rows[0].nearest_percent).toFixed(1)}%`),
  );
  await page.getByRole("button", { name: "Categories" }).click();
  const expected = rows.map((row) => [row.category, [row.own, row.nearest, row.total].map(Number)]);
  assert.ok(expected.length === 3 && expected.every(([, figures]) => figures.every(Boolean)));
  assert.deepEqual(await reader.table(page, "Own", "Nearest", "Total"), new Map(expected));
  await page.goBack();
}

async function assertInstructions(page, name, printed) {
  await page.locator("#functions").getByRole("button", { name, exact: true }).click();
  await page.keyboard.press("a");
  const rows = await reader.rowsOf(page, "#code", "Instruction");
  const [, listing] = printed.split("\n\n");
  const lines = listing.split("\n").slice(1).filter(Boolean);
  assert.ok(rows.length > 20 && rows.length === lines.length, `${rows.length} and ${lines.length}`);
  rows.forEach(([cost, beneath, address, text, source], at) => {
    const [before, after] = lines[at].split(` ${address}  `);
    const figures = before.split(" ").filter((word) => word && !word.endsWith("%"));
    // The terminal has the number of calls between the two.
    assert.deepEqual(
      figures.length === 3 ? [figures[0], figures[2]] : figures,
      [cost, beneath].filter(Boolean),
      lines[at],
    );
    assert.ok(after.startsWith(text) && after.includes(source.split(" ")[0]), lines[at]);
  });
  await page.keyboard.press("Escape");
  assert.ok(await page.isVisible("#flame"));
}

await withPage(async (page) => {
  await reader.open(page, "run/flamegraph.html");
  const { phases } = reader.json("run/report.json");
  for (const { name, total } of [phases[0], phases[1]]) {
    await page.getByRole("tab", { name }).click();
    assert.equal(reader.numberIn(await reader.text(page, "total")), total);
    await assertFunctions(page, name);
  }
  assert.deepEqual((await methods(page)).slice(0, 3), [method, method, method]);
  await assertCategories(page);
  await assertInstructions(page, process.argv[3], process.argv[4]);
  await assertHottestLines(page);
  if (method === "counted") await assertCalls(page);

  await page.getByRole("tab", { name: "focus" }).click();
  await assertFunctions(page, "focus");
  assert.deepEqual((await methods(page)).slice(0, 3), [method, method, method]);
  assert.equal(await reader.text(page, "method"), method === "counted" ? method : "≈ sampled");
});
