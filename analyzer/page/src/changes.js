// Decides which changes in a diff exceed their error, as the analyzer does for `diff.svg`. A frame's
// trend is a number from -1 to 1 that picks its colour.

import { lastResultCache } from "./dom.js";
import { differenceOf, isSignificant } from "./format.js";

/** A caller of a changed function gets this small trend, and so the palest colour. */
const CALLER_TREND = 0.01;

const cachedLookups = lastResultCache();

/** Indexes a phase's lists by function name. @param {TabChange} change */
export const lookupsOf = (change) =>
  cachedLookups([change], () => ({
    functions: new Map(change.functions),
    lines: new Map(change.lines),
    scheduleSensitive: new Set(change.scheduleSensitive),
  }));

/**
 * Adds an error of three standard deviations to the weights of some stacks. A run can be repeated
 * with several schedules (fixed timings), but its stacks come from only the first. So the error is
 * infinite for a function whose change is no larger than its variation between schedules.
 * @param {TabChange} change
 * @param {Sides<number>} weight
 * @param {string} name the function that the stacks have in common
 * @returns {Figure}
 */
export function sampledFigure(change, { base, current }, name) {
  const { functions, scheduleSensitive } = lookupsOf(change);
  if (functions.has(name) ? scheduleSensitive.has(name) : change.hasSchedules)
    return [base, current, Infinity];
  const error = Math.floor(3 * Math.sqrt(base * change.periods[0] + current * change.periods[1]));
  // A weight of zero may be any weight below the floor at which a baseline prunes its stacks.
  return [base, current, error + (base && current ? 0 : change.stackFloor)];
}

/**
 * A frame's `sampled` change and, if samples cannot show one, the exactly `counted` change of its
 * function under all callers. `shown` is the one that decides the frame's colour.
 * @param {TabChange} change
 * @param {Sides<number>} weight
 * @param {string} name
 */
export function frameChange(change, weight, name) {
  const own = lookupsOf(change).functions.get(name)?.[0];
  const sampled = change.isFlat ? (own ?? change.total) : sampledFigure(change, weight, name);
  if (change.isExact && !change.isFlat && !change.periods.some(Boolean))
    return { sampled, counted: undefined, shown: isNotable(change, sampled) ? sampled : undefined };
  const isCounted = change.isFlat || (change.isExact && !isSignificant(sampled));
  const counted = isCounted && own && isNotable(change, own) ? own : undefined;
  return { sampled, counted, shown: change.isFlat ? counted : (counted ?? sampled) };
}

/** @param {TabChange} change @param {Figure} figure */
const isNotable = ({ minNotableChange }, figure) =>
  isSignificant(figure) && Math.abs(differenceOf(figure)) >= minNotableChange;

/**
 * The trend of a change, which is 0 unless the change is significant.
 * @param {Figure} figure
 */
export function trendOf(figure) {
  if (!isSignificant(figure)) return 0;
  const [base, current] = figure;
  const relativeSize = Math.abs(current - base) / Math.max(current, base);
  return Math.sign(current - base) * (0.4 + 0.6 * Math.sqrt(relativeSize));
}

/**
 * The trend of a frame on the call path to one of the functions that changed most, or else 0.
 * @param {TabChange} change
 * @param {string[]} path from the root
 */
export function callerTrend(change, path) {
  for (const { name, callers } of change.causes) {
    const own = lookupsOf(change).functions.get(name)?.[0];
    const isCaller = path.every((frame, depth) => frame === callers[depth]);
    if (own && isCaller && isNotable(change, own))
      return Math.sign(differenceOf(own)) * CALLER_TREND;
  }
  return 0;
}
