// `run` samples host time. Its guest works longest after the line "second".

import assert from "node:assert/strict";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const TIME = /^[\d.]+ (µs|ms|s)$/;

await withPage(async (page) => {
  await reader.open(page, "run/flamegraph.html");
  assert.match(await reader.text(page, "total"), TIME);
  assert.match(await page.locator("#functions td > span").first().textContent(), TIME);
  assert.match(await reader.text(page, "largest"), /^Longest pauses/);
  const longest = page.locator("#largest button").first();
  assert.match(await longest.textContent(), TIME);
  await longest.click();
  assert.match(await page.locator("#console [aria-selected=true]").textContent(), /second$/);
});
