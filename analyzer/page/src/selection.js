// Works out, from the reader's choices, which samples are shown and what each stack weighs.

import { lastResult } from "./dom.js";
import { currentProfile } from "./profile.js";
import { transformedStacks } from "./stacks.js";
import { state, update } from "./state.js";
import { pattern } from "./transforms.js";

const rememberedStacks = lastResult();
const rememberedWeights = lastResult();
const rememberedMatches = lastResult();

/**
 * The chosen tab, or the main one if this event has no tab of that name.
 * @param {Profile} profile
 */
function currentTab({ tabs, mainTab }) {
  const named = (/** @type {string} */ name) => tabs.find((tab) => tab.name === name);
  return named(state.tab) ?? named(mainTab) ?? tabs[0];
}

/** Whether a selection or a transform makes the figures differ from those of the whole tab. */
export const isNarrowed = () =>
  Boolean(state.lines || state.time || state.keep || state.remove || state.replace);

/** @returns {Shown} */
export function currentlyShown() {
  const profile = currentProfile();
  const tab = currentTab(profile);
  const { keep, remove, replace, collapse, search } = state;
  /** @type {Stacks} */
  const stacks = rememberedStacks([profile, keep, remove, replace, collapse], () =>
    transformedStacks(profile, state),
  );
  return {
    profile,
    tab,
    stacks,
    matches: rememberedMatches([stacks, search], () => matchesOf(search, stacks)),
    ...rememberedWeights([tab, state.lines, state.time], () => weigh(profile, tab)),
  };
}

/**
 * Selects console lines or a time. A selection that reaches outside the current phase switches
 * to the tab of the whole run.
 * @param {Pick<State, "lines" | "time">} range
 * @param {"push" | "none"} step
 */
export function select(range, step = "push") {
  const profile = currentProfile();
  const tab = currentTab(profile);
  const isInTab = tracksOf(profile, tab);
  const isInRange = rangeTest(profile, range);
  const leavesTab = () => profile.ticks.track.some((track, at) => !isInTab[track] && isInRange(at));
  const widens = tab.name !== "focus" && (range.lines || range.time) && leavesTab();
  update({ ...range, zoom: [], tab: (widens ? profile.tabs[0] : tab).name }, step);
}

/** For each track, whether the tab shows it. @param {Profile} profile @param {Tab} tab */
export const tracksOf = (profile, tab) =>
  profile.tracks.map((_, track) => tab.tracks.includes(track));

/**
 * @param {Profile} profile
 * @param {Pick<State, "lines" | "time">} range
 * @returns {(tick: number) => boolean}
 */
function rangeTest({ lineOfTick, microsOfTick }, { lines, time }) {
  const [first, last] = lines ?? time ?? [];
  if (first === undefined || last === undefined) return () => true;
  const positions = lines ? lineOfTick : microsOfTick;
  return (tick) => positions[tick] >= first && positions[tick] <= last;
}

/** @param {Profile} profile @param {Tab} tab */
function weigh(profile, tab) {
  const { stackOfTick } = profile;
  const stackCount = profile.recordedPaths.length;
  const { track, weight } = profile.ticks;
  const [isInTab, isInRange] = [tracksOf(profile, tab), rangeTest(profile, state)];
  const isSelected = new Uint8Array(track.length);
  const weights = { now: new Float64Array(stackCount), base: new Float64Array(stackCount) };
  for (let tick = 0; tick < track.length; tick++) {
    if (!isInTab[track[tick]] || !isInRange(tick)) continue;
    isSelected[tick] = 1;
    const side = profile.tracks[track[tick]].isBase ? weights.base : weights.now;
    side[stackOfTick[tick]] += weight[tick];
  }
  const [now, base] = [weights.now, weights.base].map((side) => side.reduce((a, b) => a + b, 0));
  return { isSelected, weights, total: { now, base } };
}

/**
 * Finds the functions and stacks that match a search. A function's full name always matches it,
 * and a search that is not a valid regex is taken as plain text.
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
