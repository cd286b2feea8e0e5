// The console's search, and the buttons that select the lines that are followed by the most cost.

import { page } from "./data.js";
import { button, byId, element, inputById, lastResult } from "./dom.js";
import { briefAmount, duration } from "./format.js";
import { refill } from "./refill.js";
import { select } from "./selection.js";
import { state, update } from "./state.js";
import { searcher } from "./transforms.js";

const MOST_LISTED = 5;

const rememberedLines = lastResult();

/** The indexes of the lines that match the search, in order. */
export const foundLines = () =>
  rememberedLines([state.find], () => {
    const matches = searcher(state.find);
    return new Set(
      [...page.console.keys()].filter((at) => state.find && matches(page.console[at][1])),
    );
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
 * For the event `wall`, lines are ranked by the time until the next line, not by all vCPUs' time.
 * @param {Shown} shown
 * @param {Float64Array} costs for each line
 */
export function drawFinds({ profile }, costs) {
  const { lineMicros, endMicros, unit } = profile;
  const isOfTime = profile.event === "wall";
  const pause = (/** @type {number} */ line) =>
    (lineMicros[line + 1] ?? endMicros) - lineMicros[line];
  const size = (/** @type {number} */ line) => (isOfTime ? pause(line) : costs[line]);
  const largest = [...costs.keys()].filter((line) => costs[line]).sort((a, b) => size(b) - size(a));
  const buttons = largest.slice(0, MOST_LISTED).map((line) => {
    const figure = isOfTime ? duration(pause(line) * 1000) : briefAmount(unit, costs[line]);
    const made = button(String(line), () => selectLine(line), figure);
    made.title = made.ariaLabel = `${figure} after ${page.console[line][1]}`;
    made.ariaPressed = String(String(state.lines) === String([line, line]));
    return made;
  });
  refill(byId("largest"), [
    element("small", "", isOfTime ? "Longest pauses" : "Costliest lines"),
    ...buttons,
  ]);
  const { size: count } = foundLines();
  byId("found").textContent = state.find && `${count} line${count === 1 ? "" : "s"}`;
}
