// Uses the page as a reader does, and works out from folded files what it should say.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { fileUrl } from "./browser.js";

const ROW_HEIGHT = 17;

const DATA = /(?<=<script id="data" type="application\/gzip">)[^<]*/;

export const dataOf = (path) =>
  JSON.parse(gunzipSync(Buffer.from(DATA.exec(readFileSync(path, "utf8"))[0], "base64")));

/** The text of a page, with other data. */
export const withData = (path, data) =>
  readFileSync(path, "utf8").replace(DATA, gzipSync(JSON.stringify(data)).toString("base64"));

export const json = (path) => JSON.parse(readFileSync(path, "utf8"));

/** The rows of a CSV file, as objects. */
export function csv(path) {
  const cellsOf = (line) =>
    [...line.matchAll(/(?:^|,)(?:"((?:[^"]|"")*)"|([^,]*))/g)].map(
      ([, quoted, plain]) => plain ?? quoted.replaceAll('""', '"'),
    );
  const [names, ...rows] = readFileSync(path, "utf8").split("\n").filter(Boolean).map(cellsOf);
  return rows.map((cells) => Object.fromEntries(names.map((name, at) => [name, cells[at]])));
}

/** The texts of a small table's rows. A figure comes without its share. */
export const rowsOf = (page, selector, title) =>
  page
    .locator(`${selector} table`, { has: page.locator("th", { hasText: title }) })
    .locator("tbody tr")
    .evaluateAll((rows) =>
      rows.map((row) =>
        [...row.cells].map(
          (cell) => (cell.matches(".name") ? cell : (cell.firstChild ?? cell)).textContent,
        ),
      ),
    );

export const inUrl = (page, key) =>
  page.evaluate((key) => new URLSearchParams(location.hash.slice(1)).get(key), key);

export const numberIn = (text) => Number(/[-+]?\d[\d,]*/.exec(text)[0].replaceAll(",", ""));

export function folded(path) {
  const lines = readFileSync(path, "utf8").split("\n").filter(Boolean);
  assert.ok(lines.length > 0, `${path} is empty`);
  return lines.map((line) => {
    const cut = line.lastIndexOf(" ");
    return { frames: line.slice(0, cut).split(";"), weight: Number(line.slice(cut + 1)) };
  });
}

export const weightOf = (stacks, isCounted = () => true) =>
  stacks.reduce((sum, { frames, weight }) => sum + (isCounted(frames) ? weight : 0), 0);

/** Self and total, by function. */
export function costsOf(stacks, groupDepth = 0) {
  const costs = new Map();
  for (const { frames, weight } of stacks) {
    for (const name of new Set(frames.slice(groupDepth))) {
      const [self, total] = costs.get(name) ?? [0, 0];
      costs.set(name, [self + (name === frames.at(-1) ? weight : 0), total + weight]);
    }
  }
  return costs;
}

export async function open(page, path, fragment = "") {
  await page.goto("about:blank");
  await page.goto(`${fileUrl(path)}#${fragment}`);
}

export const text = (page, id) => page.locator(`#${id}`).textContent();

export async function type(page, id, value) {
  await page.fill(`#${id}`, value);
  await page.press(`#${id}`, "Enter");
}

/** The figures under these headings, for every function in the table. Null is unknown. */
export async function table(page, ...headings) {
  while (await page.isVisible("#more")) await page.dispatchEvent("#more", "click");
  const all = await page.locator("#headings th").allTextContents();
  const rows = await page.$$eval("#functions tr", (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.firstChild.textContent)),
  );
  const figureIn = (cell) => (cell === "?" ? null : numberIn(cell));
  const figures = (row) => headings.map((heading) => figureIn(row[all.indexOf(heading)]));
  return new Map(rows.map((row) => [row.at(-1).replaceAll(";", ":"), figures(row)]));
}

/** The total, and every function's figures, must be those of the folded file. */
export const assertShows = (page, path, groupDepth = 0) =>
  assertShowsStacks(page, folded(path), groupDepth);

export async function assertShowsStacks(page, stacks, groupDepth = 0) {
  assert.ok(stacks.length > 0);
  assert.equal(numberIn(await text(page, "total")), weightOf(stacks));
  assert.deepEqual(await table(page, "Self", "Total"), costsOf(stacks, groupDepth));
}

/** Points at the flame graph, and gives the figure and the name that the page shows for it. */
export async function pointAt(page, depth, across) {
  await page.locator("#flame").scrollIntoViewIfNeeded();
  const { x, y, width } = await page.locator("#flame").boundingBox();
  await page.mouse.move(x + across * width, y + (depth + 0.5) * ROW_HEIGHT);
  return described(page);
}

export async function described(page) {
  const [figure, name] = await page.locator("#status > *").allTextContents();
  return { figure, name };
}

/** Walks down the widest frames by keyboard. Each must weigh what the stacks through it do. */
export async function assertWidestPath(page, stacks) {
  await page.focus("#flame-frame");
  const path = [];
  for (let depth = 0; depth < 8; depth++) {
    await page.keyboard.press("ArrowDown");
    const { figure, name } = await described(page);
    const starts = (names) => (frames) => names.every((each, at) => frames[at] === each);
    if (depth > 0 && !weightOf(stacks, (f) => starts(path)(f) && f.length > depth)) break;
    path.push(name.replaceAll(";", ":"));
    assert.equal(numberIn(figure), weightOf(stacks, starts(path)), path.join(";"));
  }
  return path;
}

/** The event that is shown, with its unit, tab and total, and the whole table. */
export async function summary(page) {
  const headings = (await page.locator("#headings th").allTextContents()).slice(0, -1);
  const byHeading = (figures) => Object.fromEntries(headings.map((h, at) => [h, figures[at]]));
  const rows = [...(await table(page, ...headings))];
  const line = await text(page, "total");
  const [, figure, unit] = /^([\d,]+) (.*)$/.exec(line) ?? [];
  const [diffUnit, change] = line.split(": ");
  return {
    event: await page.inputValue("#event"),
    unit: unit ?? diffUnit,
    tab: await page.locator("#tabs [aria-selected=true] b").textContent(),
    total: figure ? numberIn(figure) : change,
    functions: Object.fromEntries(rows.map(([name, figures]) => [name, byHeading(figures)])),
  };
}
