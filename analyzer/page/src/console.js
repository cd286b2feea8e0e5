// The guest's console log. Each console line shows the cost of the samples from that line to the
// next, and a click on it selects those samples.

import { page } from "./data.js";
import { byId, element } from "./dom.js";
import { drawFinds, foundLines } from "./finds.js";
import { briefAmount } from "./format.js";
import { currentProfile } from "./profile.js";
import { select } from "./selection.js";
import { state } from "./state.js";
import { firstWhere } from "./tree.js";

/** This must equal the line height in page.css, because only the visible lines are drawn. */
const LINE_HEIGHT = 18;

const log = {
  /** A selection starts at the anchor, and was last extended to the cursor. */
  anchor: 0,
  cursor: 0,
  costs: new Float64Array(),
  /** The selection that was last scrolled to. */
  scrolledSelection: "",
  /** The search whose first match was last scrolled to. */
  scrolledSearch: "",
};

export function setUpConsole() {
  const [list, lines] = [byId("console"), byId("console-lines")];
  lines.style.height = `${page.console.length * LINE_HEIGHT}px`;
  const longest = page.console.reduce((most, [, text]) => Math.max(most, text.length), 0);
  lines.style.width = `${longest + 16}ch`;
  const lineUnder = (/** @type {PointerEvent} */ { clientY }) =>
    Math.floor((clientY - lines.getBoundingClientRect().top) / LINE_HEIGHT);
  lines.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.pointerType === "touch") return;
    lines.setPointerCapture(event.pointerId);
    moveCursor(lineUnder(event), event.shiftKey, "none");
  });
  lines.addEventListener("pointermove", (event) => {
    if (!lines.hasPointerCapture(event.pointerId) || lineUnder(event) === log.cursor) return;
    moveCursor(lineUnder(event), true, "none");
  });
  lines.addEventListener("pointerup", (event) => {
    if (event.button === 0) moveCursor(lineUnder(event), event.pointerType !== "touch", "push");
  });
  list.addEventListener("keydown", (event) => {
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20, Home: -1e9, End: 1e9 };
    const step = steps[event.key];
    if (step === undefined) return;
    event.preventDefault();
    moveCursor(log.cursor + step, event.shiftKey, "push");
  });
  list.addEventListener("scroll", drawLines);
}

/** @param {number} line @param {boolean} extend @param {"push" | "none"} step */
function moveCursor(line, extend, step) {
  log.cursor = Math.min(Math.max(line, 0), page.console.length - 1);
  if (!extend || !state.lines) log.anchor = log.cursor;
  /** @type {Span} */
  const lines = [Math.min(log.anchor, log.cursor), Math.max(log.anchor, log.cursor)];
  log.scrolledSelection = String(lines);
  const list = byId("console");
  const top = log.cursor * LINE_HEIGHT;
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + LINE_HEIGHT - list.clientHeight), top);
  select({ lines, time: null }, step);
}

/** @param {Shown} shown */
export function drawConsole(shown) {
  const { profile, tab } = shown;
  log.costs = new Float64Array(page.console.length);
  shown.isInScope.forEach((isInScope, sample) => {
    if (isInScope) log.costs[profile.consoleLineOfSample[sample]] += profile.samples.weight[sample];
  });
  drawFinds(shown, log.costs);
  const lines = selectedLines();
  const wanted = String(lines ?? tab.name);
  if (wanted !== log.scrolledSelection) {
    log.scrolledSelection = wanted;
    log.anchor = log.cursor = lines?.[0] ?? Math.max(log.costs.findIndex(Boolean), 0);
    byId("console").scrollTop = (log.cursor - 3) * LINE_HEIGHT;
  }
  if (state.find !== log.scrolledSearch) {
    log.scrolledSearch = state.find;
    const [first] = foundLines();
    if (first !== undefined && !lines) byId("console").scrollTop = (first - 3) * LINE_HEIGHT;
  }
  drawLines();
}

/** The selected lines, or those that the selected time overlaps. @returns {Span | null} */
function selectedLines() {
  const { consoleLineMicros } = currentProfile();
  const lineAt = (/** @type {number} */ micros) =>
    Math.max(
      firstWhere(0, consoleLineMicros.length, (at) => consoleLineMicros[at] > micros) - 1,
      0,
    );
  return state.lines ?? (state.time && [lineAt(state.time[0]), lineAt(state.time[1])]);
}

function drawLines() {
  const list = byId("console");
  const first = Math.floor(list.scrollTop / LINE_HEIGHT);
  const visible = page.console.slice(first, first + list.clientHeight / LINE_HEIGHT + 2);
  const [from, to] = selectedLines() ?? [-1, -1];
  const highestCost = log.costs.reduce((a, b) => Math.max(a, b), 1);
  const [{ unit }, found] = [currentProfile(), foundLines()];
  const rows = visible.map(([number, text], offset) => {
    const index = first + offset;
    const cost = log.costs[index];
    const bar = element("span", "cost", cost ? briefAmount(unit, cost) : "");
    bar.style.setProperty("--share", `${(100 * cost) / highestCost}%`);
    const label = element("span", "number", String(number || ""));
    const row = element("div", found.has(index) ? "found" : "", label, bar, text);
    row.id = `line-${index}`;
    row.role = "option";
    row.ariaSelected = String(index >= from && index <= to);
    row.style.top = `${index * LINE_HEIGHT}px`;
    return row;
  });
  byId("console-lines").replaceChildren(...rows);
  list.setAttribute("aria-activedescendant", `line-${log.cursor}`);
}
