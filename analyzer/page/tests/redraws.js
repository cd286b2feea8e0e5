// A redraw must not cost the reader their place, their text or a click. `run` is the demo.
// The page's clock stands still, so each case decides when a timer fires.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const focused = (page) =>
  page.evaluate(() => {
    const { id, className, textContent, tagName } = document.activeElement;
    return tagName === "BUTTON" ? textContent : id || className || tagName;
  });
const fireTimers = (page) => page.clock.runFor(1000);
const resize = (page) => page.evaluate(() => dispatchEvent(new Event("resize")));
const { inUrl } = reader;
/** Changes the view as Back and Forward do, which leaves the keyboard where it is. */
const navigate = (page, fragment) =>
  page.evaluate((fragment) => {
    history.pushState(null, "", `#${fragment}`);
    dispatchEvent(new PopStateEvent("popstate"));
  }, fragment);

/** Walks two frames down the flame graph. After `disturb`, the cursor must still be there. */
async function assertCursorSurvives(page, disturb) {
  await page.focus("#flame-frame");
  await page.keyboard.press("ArrowDown");
  const caller = await reader.described(page);
  await page.keyboard.press("ArrowDown");
  const callee = await reader.described(page);
  assert.notEqual(callee.name, caller.name);
  await disturb(page);
  assert.deepEqual(await reader.described(page), callee);
  await page.keyboard.press("ArrowUp");
  assert.deepEqual(await reader.described(page), caller);
}

const CASES = {
  async "the flame graph's cursor outlasts the pause after typing"(page) {
    await page.fill("#remove", "^core::");
    await assertCursorSurvives(page, fireTimers);
  },

  async "the flame graph's cursor outlasts a resize"(page) {
    await assertCursorSurvives(page, resize);
  },

  async "the flame graph's cursor outlasts the pointer leaving"(page) {
    await assertCursorSurvives(page, () => page.dispatchEvent("#flame", "mouseleave"));
  },

  async "a pause applies the text, and redraws leave the text and the caret alone"(page) {
    await page.focus("#keep");
    await page.keyboard.type("l::");
    await page.keyboard.press("ArrowLeft");
    await page.keyboard.press("ArrowLeft");
    await resize(page);
    assert.equal(await inUrl(page, "keep"), null);
    await fireTimers(page);
    assert.equal(await inUrl(page, "keep"), "l::");
    await page.keyboard.type("z");
    await fireTimers(page);
    assert.equal(await inUrl(page, "keep"), "lz::");
  },

  async "leaving a field applies it, even with the text that it started with"(page) {
    await page.focus("#keep");
    await page.keyboard.type("z");
    await fireTimers(page);
    await page.keyboard.press("Backspace");
    await page.keyboard.press("Tab");
    assert.equal(await inUrl(page, "keep"), null);
  },

  async "text that is not yet applied stays out of the view that Back leads to"(page) {
    await page.getByRole("tab", { name: "boot" }).click();
    await page.fill("#keep", "lz::");
    await page.goBack();
    await fireTimers(page);
    assert.deepEqual([await inUrl(page, "keep"), await page.inputValue("#keep")], [null, ""]);
  },

  async "the click that leaves a field still counts"(page) {
    await page.fill("#remove", "^core::");
    await page.getByRole("tab", { name: "boot" }).click();
    assert.equal(await inUrl(page, "tab"), "boot");
    await page.fill("#remove", "^alloc::");
    await page.getByRole("button", { name: "Total", exact: true }).click();
    assert.equal(await inUrl(page, "sort"), "Total");
    await page.fill("#remove", "^alloc::|nothing");
    await page.locator("#functions button").nth(1).click();
    assert.equal(await inUrl(page, "chosen"), await focused(page));
  },

  async "the keyboard follows a function to its new row"(page) {
    await page.locator("#functions button").first().focus();
    const name = await focused(page);
    await navigate(page, "sort=Total");
    assert.notEqual(await page.locator("#functions button").first().textContent(), name);
    assert.equal(await focused(page), name);
  },

  async "the keyboard stays in a table that shrinks or empties"(page) {
    await page.locator("#functions button").nth(5).focus();
    await navigate(page, "search=::digest$");
    assert.match(await focused(page), /::digest$/);
    await navigate(page, "search=no+such+function");
    assert.equal(await focused(page), "functions");
  },

  async "a button that goes away hands the keyboard on"(page) {
    await navigate(page, "tab=run&lines=0-99");
    const rows = page.locator("#functions button");
    const count = await rows.count();
    await page.press("#more", "Enter");
    assert.equal(await focused(page), await rows.nth(count).textContent());
    await page.press("#clear", "Enter");
    assert.equal(await focused(page), "flame-frame");
  },
};

await withPage(async (page) => {
  await page.clock.install({ time: 0 });
  // The clock runs until it is paused, and it can only be paused at a later time.
  await page.clock.pauseAt(24 * 60 * 60 * 1000);
  const failures = [];
  for (const [name, check] of Object.entries(CASES)) {
    await reader.open(page, "run/flamegraph.html");
    await check(page).catch((error) => failures.push(`${name}: ${error.stack}`));
  }
  assert.ok(!failures.length, failures.join("\n\n"));
});
