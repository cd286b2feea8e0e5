// What makes the page usable day by day. `run` is the demo, counted.

import assert from "node:assert/strict";
import { fileUrl, withPage } from "./browser.js";
import * as reader from "./reader.js";

const { inUrl, text } = reader;
const press = async (page, ...keys) => {
  for (const key of keys) await page.keyboard.press(key);
};
const total = async (page) => reader.numberIn(await text(page, "total"));

const CASES = {
  async "a bad regex is explained"(page) {
    await reader.type(page, "remove", "(core");
    assert.match(
      await text(page, "input-errors"),
      /^Remove frames: Unterminated group, so it is not applied/,
    );
    await reader.type(page, "remove", "");
    await reader.type(page, "search", "[a");
    assert.match(await text(page, "input-errors"), /^Search: .*character class.*plain text/);
    await reader.type(page, "replace", "core");
    assert.match(await text(page, "input-errors"), /Rename frames: It needs a regex, then =/);
  },

  async "Back undoes searches and transforms one at a time"(page) {
    const steps = [
      ["search", "lz"],
      ["remove", "^core"],
      ["search", "lz::"],
    ];
    for (const [field, typed] of steps) {
      await page.fill(`#${field}`, "");
      await page.keyboard.type(typed, { delay: 5 });
      await page.keyboard.press("Enter");
    }
    for (const expected of [
      ["lz", "^core"],
      ["lz", ""],
      ["", ""],
    ]) {
      await page.goBack();
      assert.deepEqual(
        [await page.inputValue("#search"), await page.inputValue("#remove")],
        expected,
      );
    }
  },

  async "a zoom narrows the table, and outlasts inverting"(page) {
    const stacks = reader.folded("run/stack.folded");
    const path = await reader.assertWidestPath(page, stacks);
    await press(page, "Enter");
    const inside = stacks.filter(({ frames }) => path.every((name, at) => frames[at] === name));
    assert.ok(inside.length < stacks.length);
    await reader.assertShowsStacks(page, inside);
    await press(page, "i");
    await page.reload();
    await reader.assertShowsStacks(page, inside);
    await reader.assertWidestPath(
      page,
      inside.map(({ frames, weight }) => ({ frames: [...frames].reverse(), weight })),
    );
    await press(page, "i");
    assert.equal((await reader.described(page)).name, path.at(-1));
  },

  async "another function's details show from the top"(page) {
    const scrolled = (to) =>
      page.$eval("#details", (it, to) => (it.scrollTop = to ?? it.scrollTop) && it.scrollTop, to);
    assert.ok((await scrolled(1000)) > 0);
    await page.locator("#functions button").nth(1).click();
    assert.equal(await scrolled(), 0);
    assert.ok((await reader.rowsOf(page, "#details", "Hottest lines")).length > 0);
  },

  async "the console can be searched"(page) {
    await press(page, "g");
    await page.keyboard.type("timer at|heap tested");
    const selected = () =>
      page.locator("#console").getByRole("option", { selected: true }).textContent();
    for (const [key, line] of [
      ["Enter", /timer at/],
      ["Enter", /heap tested/],
      ["Shift+Enter", /timer at/],
    ]) {
      await press(page, key);
      assert.match(await selected(), line);
    }
    assert.deepEqual(
      [await text(page, "found"), await inUrl(page, "find")],
      ["2 lines", "timer at|heap tested"],
    );
  },

  async "keys select a time, a function and its instructions"(page) {
    await press(page, "1");
    const whole = await total(page);
    await press(page, "t", "ArrowUp", "ArrowRight");
    assert.ok((await inUrl(page, "time")) && (await total(page)) < whole);
    await press(page, "Escape", "l", "Tab", "Enter", "a");
    assert.equal(await total(page), whole);
    assert.equal(
      await text(page, "code-of"),
      await page.locator("#functions button").nth(1).textContent(),
    );
    assert.ok((await page.locator("#instructions tr").count()) > 0);
  },

  async "names are readable on a small screen, in the dark"(page) {
    await page.emulateMedia({ colorScheme: "dark" });
    for (const file of ["flamegraph.html", "diff.html"]) {
      await reader.open(page, `run/${file}`);
      for (const width of [1024, 1280]) {
        await page.setViewportSize({ width, height: 768 });
        const name = await page.locator("#functions .name").first().boundingBox();
        const panel = await page.locator(".functions").boundingBox();
        assert.ok(
          Math.min(name.width, panel.x + panel.width - name.x) >= 160,
          `${file} at ${width}`,
        );
        assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      }
      assert.equal(
        await page.$eval("body", (body) => getComputedStyle(body).color),
        "rgb(228, 232, 237)",
      );
    }
  },

  async "an SVG starts at its root, and its search goes by names"(page) {
    await page.goto(fileUrl("run/flamegraph.svg"));
    const tops = await page.$$eval("#frames rect", (rects) =>
      rects.map((it) => it.getBoundingClientRect().top),
    );
    const root = page
      .locator("#frames g")
      .filter({ has: page.locator("title", { hasText: /^all \(/ }) });
    assert.equal((await root.locator("rect").boundingBox()).y, Math.min(...tops));
    const matches = (term) =>
      page.evaluate((term) => {
        window.reset_search();
        window.search(term);
        return document.querySelectorAll('#frames rect[fill="rgb(230,0,230)"]').length;
      }, term);
    assert.equal(await matches("instructions|%"), 0);
    assert.ok((await matches("::compress$")) > 0);
  },
};

await withPage(async (page) => {
  const failures = [];
  for (const [name, check] of Object.entries(CASES)) {
    await reader.open(page, "run/flamegraph.html");
    await check(page).catch((error) => failures.push(`${name}: ${error.stack}`));
  }
  assert.ok(!failures.length, failures.join("\n\n"));
});
