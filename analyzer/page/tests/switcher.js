// The event switcher. Each of RUNS is events.c with one event, diffed with itself.
// Their pages are merged here, so that each event can be compared with a page of its own.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { withPage } from "./browser.js";
import * as reader from "./reader.js";

const RUNS = ["instructions", "mmio", "calls"];
const eventsOf = (file) => RUNS.map((run) => reader.dataOf(`${run}/${file}`).events[0]);

/** Writes a copy of a page, with other events. */
function writePage(path, original, events) {
  writeFileSync(path, reader.withData(original, { ...reader.dataOf(original), events }));
}

function withoutSamples(data, event) {
  const samples = { micros: [], consoleLine: [], context: [], node: [], weight: [] };
  const nothing = { total: [0, 0, 0], functions: [], causes: [], lines: [] };
  const tabs = data.tabs.map((tab) => ({
    ...tab,
    total: 0,
    change: tab.change && { ...tab.change, ...nothing },
  }));
  const lists = {
    names: [],
    files: [],
    frames: [],
    contexts: [],
    cpus: [],
    tasks: [],
    modules: [],
  };
  return { ...data, ...lists, nodes: { parentDistance: [], frame: [] }, event, samples, tabs };
}

/** The text of all that depends on the event, and the pixels of the canvases that are in sight. */
const panels = (page) =>
  page.evaluate(() => {
    const ids = ["title", "facts", "tabs", "warnings", "total", "headings", "functions", "chosen"];
    const texts = [...ids, "details", "causes", "modes", "console", "status", "empty"].map((id) => [
      id,
      document.getElementById(id).textContent,
    ]);
    const pixels = [...document.querySelectorAll("canvas")]
      .filter((canvas) => canvas.checkVisibility())
      .map((canvas) => [canvas.id, canvas.toDataURL()]);
    return Object.fromEntries([...texts, ...pixels]);
  });

const choose = (page, event) => page.getByRole("combobox", { name: "Event" }).selectOption(event);

async function eachEventLooksAsItDoesAlone(page, file, events) {
  const original = `${RUNS[0]}/${file}`;
  const alone = [];
  for (const data of events) {
    writePage("alone.html", original, [data]);
    await reader.open(page, "alone.html");
    assert.equal(await page.isVisible("#event"), false, "one event needs no switcher");
    alone.push(await panels(page));
  }
  writePage("merged.html", original, events);
  await reader.open(page, "merged.html");
  for (const index of [0, 1, 2, 3, 0]) {
    await choose(page, events[index].event);
    for (const [id, shown] of Object.entries(await panels(page))) {
      assert.ok(shown === alone[index][id], `#${id} of ${events[index].event} in ${file}`);
    }
  }
}

async function theEventIsInTheUrl(page) {
  await reader.open(page, "merged.html", "event=unknown");
  await reader.assertShows(page, "instructions/stack.folded");
  await choose(page, "mmio");
  await reader.assertShows(page, "mmio/stack.folded");
  await choose(page, "call:allocate by arg1");
  await page.reload();
  await reader.assertShows(page, "calls/stack.folded");
  await page.goBack();
  assert.equal(await page.inputValue("#event"), "mmio");
  await reader.assertShows(page, "mmio/stack.folded");
}

async function choicesCarryOver(page) {
  const zoom = "zoom=_start&zoom=guest_main&zoom=small_objects&chosen=small_objects";
  await reader.open(page, "merged.html", `tab=run&search=allocate|chatter&remove=spin&${zoom}`);
  const place = async () => [
    (await reader.described(page)).name,
    await reader.text(page, "chosen"),
  ];
  await choose(page, "call:allocate by arg1");
  assert.deepEqual(await place(), ["small_objects", "small_objects"]);
  assert.deepEqual([...(await reader.table(page)).keys()], ["allocate"]);
  await choose(page, "mmio");
  assert.deepEqual(await place(), ["guest_main", "chatter"], "small_objects touches no device");
  assert.equal((await reader.summary(page)).tab, "run");
  await choose(page, "instructions");
  assert.deepEqual(await place(), ["small_objects", "small_objects"]);

  await reader.open(page, "merged.html", "keep=^small_objects$");
  await choose(page, "call:allocate by arg1");
  assert.deepEqual((await reader.table(page, "Self")).get("small_objects"), [24_000]);

  await reader.open(page, "merged.html", "tab=focus");
  await reader.assertShows(page, "instructions/stack.focus.folded");
  await choose(page, "mmio");
  await reader.assertShows(page, "mmio/stack.folded");
}

async function anEventWithoutSamplesSaysSo(page, message) {
  await reader.open(page, "merged.html", "search=a&zoom=_start");
  assert.equal(await reader.text(page, "empty"), "");
  await choose(page, "never");
  assert.ok(await page.getByText(message, { exact: true }).isVisible());
  assert.equal((await reader.table(page)).size, 0);
  for (const key of ["f", "ArrowDown", "Enter", "c", "ArrowDown", "i", "1"]) {
    await page.keyboard.press(key);
  }
  assert.doesNotMatch(await page.locator("main").textContent(), /NaN|undefined|Infinity/);
}

async function manyEventsWorkByKeyboardAndAreUnpackedWhenShown(page, events) {
  const nameOf = (index) => `call:<img alt>&=#%  größe${"::segment".repeat(30)} ${index}`;
  const many = Array.from({ length: 64 }, (_, at) => ({ ...events[at % 3], event: nameOf(at) }));
  writePage("many.html", "instructions/flamegraph.html", many);
  await page.addInitScript(() => {
    const { parse } = JSON;
    window.eventsRead = new Set();
    JSON.parse = (text) => {
      const parsed = parse(text);
      parsed?.events?.forEach((data, index) => {
        const { samples } = data;
        Object.defineProperty(data, "samples", {
          get: () => window.eventsRead.add(index) && samples,
        });
      });
      return parsed;
    };
  });
  await reader.open(page, "many.html", "theme=dark");
  for (const key of ["e", "ArrowDown", "End", "ArrowUp"]) await page.keyboard.press(key);
  assert.deepEqual(await page.evaluate(() => [...window.eventsRead]), [0, 1, 63, 62]);
  await page.reload();
  assert.deepEqual(await page.evaluate(() => [...window.eventsRead]), [62]);
  assert.equal(await page.inputValue("#event"), nameOf(62));
  await reader.assertShows(page, "calls/stack.folded");
  assert.match(await page.locator("#event :checked").textContent(), /^call:<img.{1,40}segment 62$/);
  assert.equal(await page.locator("img").count(), 0);
  for (const width of [1440, 400]) {
    await page.setViewportSize({ width, height: 900 });
    const { x, width: listWidth } = await page.locator("#event").boundingBox();
    assert.ok(x + listWidth <= Math.min(width, 500), "long names do not widen the list");
  }
}

await withPage(async (page) => {
  const runs = eventsOf("flamegraph.html");
  runs[1].warnings.push("a warning about one event");
  const diffs = eventsOf("diff.html").map((data, at) => ({ ...data, event: runs[at].event }));
  const withEmpty = (events) => [...events, withoutSamples(events[1], "never")];

  await eachEventLooksAsItDoesAlone(page, "diff.html", withEmpty(diffs));
  await anEventWithoutSamplesSaysSo(page, "Neither run has samples of never.");
  await eachEventLooksAsItDoesAlone(page, "flamegraph.html", withEmpty(runs));
  await anEventWithoutSamplesSaysSo(page, "This run has no samples of never.");
  await theEventIsInTheUrl(page);
  await choicesCarryOver(page);
  await manyEventsWorkByKeyboardAndAreUnpackedWhenShown(page, runs);
});
