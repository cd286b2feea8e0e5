// The console's search, and the buttons that select the costliest console lines.

import { page } from "./data.js";
import { button, byId, element, inputById, lastResultCache } from "./dom.js";
import { briefAmount, duration } from "./format.js";
import { refill } from "./refill.js";
import { select } from "./selection.js";
import { state, update } from "./state.js";
import { searchMatcher } from "./transforms.js";

const MAX_BUTTONS = 5;

const cachedLines = lastResultCache();

/** The indexes of the console lines that match the search, in order. */
export const foundLines = () =>
  cachedLines([state.find], () => {
    const matches = searchMatcher(state.find);
    const isFound = (/** @type {number} */ line) => state.find && matches(page.console[line][1]);
    return new Set([...page.console.keys()].filter(isFound));
  });

const selectLine = (/** @type {number} */ line) => select({ lines: [line, line], time: null });

export function setUpFinds() {
  const input = inputById("find");
  input.addEventListener("keydown", ({ key, shiftKey }) => {
    if (key !== "Enter") return;
    if (input.value !== state.find) update({ find: input.value });
    const found = shiftKey ? [...foundLines()].reverse() : [...foundLines()];
    const from = state.lines?.[0];
    const next = found.find((line) => from === undefined || (shiftKey ? line < from : line > from));
    if (found.length) selectLine(next ?? found[0]);
  });
}

/**
 * Draws the buttons and the number of matches. For the event `wall`, console lines are ranked by
 * the host time until the next line, because their cost would add up the time of all vCPUs.
 * @param {Shown} shown
 * @param {Float64Array} costs for each console line, the cost until the next
 */
export function drawFinds({ profile }, costs) {
  const { consoleLineMicros, endMicros, unit } = profile;
  const isOfTime = profile.event === "wall";
  const pause = (/** @type {number} */ line) =>
    (consoleLineMicros[line + 1] ?? endMicros) - consoleLineMicros[line];
  const size = (/** @type {number} */ line) => (isOfTime ? pause(line) : costs[line]);
  const largest = [...costs.keys()].filter((line) => costs[line]).sort((a, b) => size(b) - size(a));
  const buttons = largest.slice(0, MAX_BUTTONS).map((line) => {
    const figure = isOfTime ? duration(pause(line) * 1000) : briefAmount(unit, costs[line]);
    const made = button(String(line), () => selectLine(line), figure);
    made.title = made.ariaLabel = `${figure} after ${page.console[line][1]}`;
    made.ariaPressed = String(String(state.lines) === String([line, line]));
    return made;
  });
  const heading = element("small", "", isOfTime ? "Longest pauses" : "Costliest lines");
  refill(byId("largest"), [heading, ...buttons]);
  const count = foundLines().size;
  byId("found").textContent = state.find && `${count} line${count === 1 ? "" : "s"}`;
}
