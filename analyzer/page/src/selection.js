// Works out, from the user's choices, which samples are shown and what each stack weighs.

import { lastResultCache } from "./dom.js";
import { currentProfile } from "./profile.js";
import { transformedStacks } from "./stacks.js";
import { state, update } from "./state.js";
import { searchMatcher } from "./transforms.js";
import {
  countWeights,
  isInTab,
  looselyZoomed,
  rangeTest,
  shownContexts,
  stackWeights,
  sum,
  zoomed,
} from "./weights.js";

const NO_TRANSFORMS = { keep: "", remove: "", replace: "", collapse: false };

const cachedStacks = lastResultCache();
const cachedWeights = lastResultCache();
const cachedMatches = lastResultCache();

/**
 * The chosen tab, or the main one if this event has no tab of that name.
 * @param {Profile} profile
 */
function currentTab({ tabs, mainTab }) {
  const named = (/** @type {string} */ name) => tabs.find((tab) => tab.name === name);
  return named(state.tab) ?? named(mainTab) ?? tabs[0];
}

/** @returns {Shown} */
export function currentlyShown() {
  const profile = currentProfile();
  const tab = currentTab(profile);
  // A diff without stacks has no callers that could take the cost of a removed frame.
  const transforms = tab.change?.isFlat ? NO_TRANSFORMS : state;
  const { keep, remove, replace, collapse } = transforms;
  const stacks = cachedStacks([profile, keep, remove, replace, collapse], () =>
    transformedStacks(profile, transforms),
  );
  const { cpu, task, module, lines, time, zoom, within, inverted, search } = state;
  const selection = JSON.stringify([cpu, task, module, lines, time, zoom, within, inverted]);
  const weighed = cachedWeights([stacks, tab, selection], () => weigh(profile, tab, stacks));
  const isZoomed = weighed.zoom.length + weighed.within.length > 0;
  return {
    profile,
    tab,
    stacks,
    matches: cachedMatches([stacks, search], () => matchesOf(search, stacks)),
    isWholeTab: Boolean(tab.change?.isFlat) || !(isZoomed || keep || remove || replace),
    ...weighed,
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
  const isShown = shownContexts(profile, tab, { cpu: "", task: "", module: "" });
  const isInRange = rangeTest(profile, range);
  const leavesTab = () =>
    profile.samples.context.some((context, at) => !isShown[context] && isInRange(at));
  const widens = tab.name !== "focus" && (range.lines || range.time) && leavesTab();
  update({ ...range, tab: (widens ? profile.tabs[0] : tab).name }, step);
}

/** Whether the user has selected anything within the tab. */
export const hasSelection = () =>
  Boolean(state.cpu || state.task || state.module || state.lines || state.time) ||
  state.zoom.length + state.within.length > 0;

export const clearSelection = () =>
  update({ cpu: "", task: "", module: "", lines: null, time: null, zoom: [], within: [] });

/** Inverts the flame graph. The stacks that were zoomed into stay selected. */
export const invert = () =>
  update({ inverted: !state.inverted, zoom: state.within, within: state.zoom });

/** Applies the filters, the range and both zooms. @param {Profile} profile @param {Tab} tab @param {Stacks} stacks */
function weigh(profile, tab, stacks) {
  const [isShown, isInRange] = [shownContexts(profile, tab, state), rangeTest(profile, state)];
  const invertFrom = (/** @type {boolean} */ isInverted) =>
    isInverted ? profile.groupDepth : Infinity;
  const { cpu, task, module, lines, time, keep, remove, replace, collapse } = state;
  const { samples, stackOfSample } = profile;
  // Counted stacks have no time, so a range of time or of console lines must use samples.
  const exact = lines || time ? null : profile.counted;
  const all = exact
    ? stackWeights(profile, exact, profile.stackOfCounted, (at) => isShown[exact.context[at]])
    : stackWeights(
        profile,
        samples,
        stackOfSample,
        (at) => isShown[samples.context[at]] && isInRange(at),
      );
  const outer = zoomed(stacks, all, state.within, invertFrom(!state.inverted));
  const inner = zoomed(stacks, outer.weights, state.zoom, invertFrom(state.inverted));

  const isInOuter = exact
    ? looselyZoomed(stacks, outer.path, invertFrom(!state.inverted))
    : outer.isKept;
  const isInInner = exact
    ? looselyZoomed(stacks, inner.path, invertFrom(state.inverted))
    : inner.isKept;
  const [isInScope, isSelected] = [0, 0].map(() => new Uint8Array(samples.context.length));
  for (let sample = 0; sample < isInScope.length; sample++) {
    const stack = stackOfSample[sample];
    isInScope[sample] =
      isShown[samples.context[sample]] & (isInOuter?.[stack] ?? 1) & (isInInner?.[stack] ?? 1);
    isSelected[sample] = isInScope[sample] && Number(isInRange(sample));
  }
  const sampled = exact
    ? stackWeights(profile, samples, stackOfSample, (at) => isSelected[at])
    : inner.weights;

  // The counts by instruction have no vCPU, task, time or callers.
  const isNarrowed = cpu || task || lines || time || outer.path.length || inner.path.length;
  const counted =
    isNarrowed || (exact && (keep || remove)) ? null : countWeights(profile, tab, module);
  const phases = exact?.phases.filter(({ name }) => isInTab(name, tab)) ?? [];
  const total = { current: sum(inner.weights.current), base: sum(inner.weights.base) };
  return {
    isInScope,
    isSelected,
    weights: inner.weights,
    sampledWeights: sampled.current,
    hasCountedStacks: Boolean(exact),
    floor: Math.max(0, ...phases.map(({ floor }) => floor)),
    wholePhases: exact && counted && !(module || replace || collapse) ? phases : null,
    total,
    unzoomed: outer.weights,
    zoom: inner.path,
    within: outer.path,
    counted,
    whole: counted ? sum(counted) : total.current,
  };
}

/**
 * Finds the functions and stacks that match a search. A function's full name always matches it.
 * @param {string} search
 * @param {Stacks} stacks
 */
function matchesOf(search, { names, functionOf, paths }) {
  if (!search) return null;
  const matches = searchMatcher(search);
  const functions = Uint8Array.from(names, (name) => Number(matches(name)));
  const hasMatch = (/** @type {number[]} */ path) =>
    Number(path.some((frame) => functions[functionOf[frame]]));
  return { functions, stacks: Uint8Array.from(paths, hasMatch) };
}
