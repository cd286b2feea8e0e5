// Decides which changes in a diff exceed their error, as the analyzer does for `diff.svg`. A frame's
// trend is a number from -1 to 1 that picks its colour.

import { lastResult } from "./dom.js";
import { isSure } from "./format.js";

/** The size of the trend of a frame that only calls a function that changed. */
const ON_THE_WAY = 0.01;

const rememberedTables = lastResult();

/** @param {TabChange} change */
export const tablesOf = (change) =>
  rememberedTables([change], () => ({
    functions: new Map(change.functions),
    lines: new Map(change.lines),
    unsteady: new Set(change.unsteady),
  }));

/**
 * The weight of some stacks on both sides, with its error. Stacks are sampled under one schedule, so
 * the error is infinite for a function whose total varies as much between schedules as it changed.
 * @param {TabChange} change
 * @param {Sides<number>} weight
 * @param {string} name the function that the stacks have in common
 * @returns {Figure}
 */
export function sampledFigure(change, { base, now }, name) {
  const { functions, unsteady } = tablesOf(change);
  if (functions.has(name) ? unsteady.has(name) : change.hasSchedules) return [base, now, Infinity];
  const error = Math.floor(3 * Math.sqrt(base * change.periods[0] + now * change.periods[1]));
  return [base, now, error + (base && now ? 0 : change.stackFloor)];
}

/**
 * A frame's own change if samples show one, or else its function's counted change.
 * @param {TabChange} change
 * @param {Sides<number>} weight
 * @param {string} name
 */
export function frameChange(change, weight, name) {
  const own = tablesOf(change).functions.get(name)?.[0];
  const sampled = change.isFlat ? (own ?? change.total) : sampledFigure(change, weight, name);
  const isCounted = (change.isExact || change.isFlat) && (change.isFlat || !isSure(sampled));
  const counted = isCounted && own && isNotable(change, own) ? own : undefined;
  return { sampled, counted, shown: change.isFlat ? counted : (counted ?? sampled) };
}

/** @param {TabChange} change @param {Figure} figure */
const isNotable = ({ leastNotable }, figure) =>
  isSure(figure) && Math.abs(figure[1] - figure[0]) >= leastNotable;

/**
 * The trend of a change, which is 0 unless the change is significant.
 * @param {Figure} figure
 */
export function trendOf(figure) {
  if (!isSure(figure)) return 0;
  const [base, now] = figure;
  return (
    Math.sign(now - base) * (0.4 + 0.6 * Math.sqrt(Math.abs(now - base) / Math.max(now, base)))
  );
}

/**
 * The trend of a frame on the call path of one of the diff's largest causes, or else 0.
 * @param {TabChange} change
 * @param {string[]} path from the root
 */
export function wayTrend(change, path) {
  for (const { name, callers } of change.causes) {
    const own = tablesOf(change).functions.get(name)?.[0];
    const leadsToIt = path.every((frame, depth) => frame === callers[depth]);
    if (own && leadsToIt && isNotable(change, own)) return Math.sign(own[1] - own[0]) * ON_THE_WAY;
  }
  return 0;
}
