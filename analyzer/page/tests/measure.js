// For the benchmark: the milliseconds that a page takes to draw, and to answer selections, as JSON.

import { fileUrl, withPage } from "./browser.js";

await withPage(async (page) => {
  await page.addInitScript(() => {
    // A timer that is set in a frame runs once that frame is painted.
    window.painted = () =>
      new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
    window.drawn = new Promise((done) => {
      const watcher = new MutationObserver(() => done(window.painted()));
      watcher.observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
    });
  });
  await page.goto(`${fileUrl(process.argv[2])}#tab=run`);
  const draw = await page.evaluate(() => window.drawn);

  // The whole log first, which is the most work, and then less and less of it.
  const selections = await page.evaluate(async () => {
    const times = [];
    const log = document.getElementById("console");
    const press = (key, shiftKey) =>
      log.dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey }));
    press("End", false);
    press("Home", true);
    for (let step = 0; step < 15; step++) {
      const start = await window.painted();
      press(step < 5 ? "ArrowDown" : "PageDown", true);
      times.push((await window.painted()) - start);
    }
    // Then a zoom, and the way back out of it.
    const graph = document.getElementById("flame-frame");
    for (const keys of [["ArrowDown", "ArrowDown", "ArrowDown", "Enter"], ["Escape"]]) {
      const start = await window.painted();
      for (const key of keys)
        graph.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
      times.push((await window.painted()) - start);
    }
    return times;
  });
  console.log(JSON.stringify({ draw, selections }));
});
