// From the reader's choices to the weight of each stack.

import { lastResult } from "./dom.js";
import { stackOfTick, transformedStacks } from "./stacks.js";
import { data, state, update } from "./state.js";
import { pattern } from "./transforms.js";

/** @param {number[]} differences */
function runningSums(differences) {
  let sum = 0;
  return Float64Array.from(differences, (difference) => (sum += difference));
}

export const microsOfTick = runningSums(data.ticks.micros);
export const lineOfTick = runningSums(data.ticks.line);

const rememberedStacks = lastResult();
const rememberedWeights = lastResult();
const rememberedMatches = lastResult();

export const currentTab = () => data.tabs.find((tab) => tab.name === state.tab) ?? data.tabs[0];

/** Whether the stacks are not simply the tab's. */
export const isNarrowed = () =>
  Boolean(state.lines || state.time || state.keep || state.remove || state.replace);

/** @returns {Shown} */
export function currentlyShown() {
  const tab = currentTab();
  const { keep, remove, replace, collapse, search } = state;
  /** @type {Stacks} */
  const stacks = rememberedStacks([keep, remove, replace, collapse], () =>
    transformedStacks(state),
  );
  return {
    tab,
    stacks,
    matches: rememberedMatches([stacks, search], () => matchesOf(search, stacks)),
    ...rememberedWeights([tab, state.lines, state.time], () => weigh(tab, stacks.paths.length)),
  };
}

/**
 * Selects console lines or a time. What reaches outside the phase is shown in the whole run.
 * @param {Pick<State, "lines" | "time">} range
 * @param {"push" | "none"} step
 */
export function select(range, step = "push") {
  const tab = currentTab();
  const isInTab = tracksOf(tab);
  const isInRange = rangeTest(range);
  const leavesTab = () => data.ticks.track.some((track, at) => !isInTab[track] && isInRange(at));
  const widens = tab.name !== "focus" && (range.lines || range.time) && leavesTab();
  update({ ...range, zoom: [], tab: (widens ? data.tabs[0] : tab).name }, step);
}

/** @param {Tab} tab */
export const tracksOf = (tab) => data.tracks.map((_, track) => tab.tracks.includes(track));

/**
 * @param {Pick<State, "lines" | "time">} range
 * @returns {(tick: number) => boolean}
 */
function rangeTest({ lines, time }) {
  const [first, last] = lines ?? time ?? [];
  if (first === undefined || last === undefined) return () => true;
  const positions = lines ? lineOfTick : microsOfTick;
  return (tick) => positions[tick] >= first && positions[tick] <= last;
}

/** @param {Tab} tab @param {number} stackCount */
function weigh(tab, stackCount) {
  const { track, weight } = data.ticks;
  const [isInTab, isInRange] = [tracksOf(tab), rangeTest(state)];
  const isSelected = new Uint8Array(track.length);
  const weights = { now: new Float64Array(stackCount), base: new Float64Array(stackCount) };
  for (let tick = 0; tick < track.length; tick++) {
    if (!isInTab[track[tick]] || !isInRange(tick)) continue;
    isSelected[tick] = 1;
    const side = data.tracks[track[tick]].isBase ? weights.base : weights.now;
    side[stackOfTick[tick]] += weight[tick];
  }
  const [now, base] = [weights.now, weights.base].map((side) => side.reduce((a, b) => a + b, 0));
  return { isSelected, weights, total: { now, base } };
}

/**
 * A function's own name always matches, and text that is no pattern is taken as it is.
 * @param {string} search
 * @param {Stacks} stacks
 */
function matchesOf(search, { names, functionOf, paths }) {
  if (!search) return null;
  const regex = pattern(search, /[A-Z]/.test(search) ? "" : "i");
  const functions = Uint8Array.from(names, (name) =>
    Number(name === search || (regex ? regex.test(name) : name.includes(search))),
  );
  const hasMatch = (/** @type {number[]} */ path) =>
    Number(path.some((frame) => functions[functionOf[frame]]));
  return { functions, stacks: Uint8Array.from(paths, hasMatch) };
}
