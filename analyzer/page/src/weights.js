// Adds up the samples and the exact counts of a selection. `types.d.ts` explains ticks and tracks.

import { rowOf } from "./lookups.js";

/** @typedef {Pick<State, "cpu" | "task" | "module">} Filters */

/**
 * For each track, whether the tab and the filters show it.
 * @param {Profile} profile
 * @param {Tab} tab
 * @param {Filters} filters
 */
export function shownTracks({ tracks, lanes, tasks, modules }, tab, { cpu, task, module }) {
  const isEveryPart = tab.name === "run" && !tab.change;
  return Uint8Array.from(tracks, (track) =>
    Number(
      (tab.name === "focus" ? track.isFocused : isEveryPart || track.part === tab.name) &&
        (!cpu || lanes[track.lane] === cpu) &&
        (!task || tasks[track.task] === task) &&
        (!module || modules[track.module] === module),
    ),
  );
}

/**
 * @param {Profile} profile
 * @param {Pick<State, "lines" | "time">} range
 * @returns {(tick: number) => boolean}
 */
export function rangeTest({ lineOfTick, microsOfTick }, { lines, time }) {
  /** @param {Span | null} span @param {number} position */
  const holds = (span, position) => !span || (position >= span[0] && position <= span[1]);
  return (tick) => holds(lines, lineOfTick[tick]) && holds(time, microsOfTick[tick]);
}

/**
 * Each stack's weight in the ticks that pass both tests.
 * @param {Profile} profile
 * @param {Uint8Array} isShown for each track
 * @param {(tick: number) => boolean} isInRange
 */
export function stackWeights({ ticks, tracks, stackOfTick, recordedPaths }, isShown, isInRange) {
  const [now, base] = [0, 0].map(() => new Float64Array(recordedPaths.length));
  for (let tick = 0; tick < ticks.track.length; tick++) {
    const track = ticks.track[tick];
    if (!isShown[track] || !isInRange(tick)) continue;
    (tracks[track].isBase ? base : now)[stackOfTick[tick]] += ticks.weight[tick];
  }
  return { now, base };
}

/**
 * Follows a path of names for as far as some stack with a weight does, and keeps those stacks.
 * @param {Stacks} stacks
 * @param {Sides<Float64Array>} weights
 * @param {string[]} path
 * @param {number} rootDepth how many frames are read from the root, before the rest from the leaf
 */
export function zoomed(stacks, weights, path, rootDepth) {
  if (!path.length) return { path, weights, isKept: null };
  const { functions, starts } = rowOf(stacks);
  const wanted = path.map((name) => stacks.names.indexOf(name));
  let deepest = 0;
  const depths = new Int32Array(stacks.paths.length);
  for (let stack = 0; stack < depths.length; stack++) {
    const length = starts[stack + 1] - starts[stack];
    let depth = 0;
    for (; depth < wanted.length && depth < length; depth++) {
      const offset = depth < rootDepth ? depth : length - 1 - depth + rootDepth;
      if (functions[starts[stack] + offset] !== wanted[depth]) break;
    }
    if (weights.now[stack] || weights.base[stack]) deepest = Math.max(deepest, depth);
    depths[stack] = depth;
  }
  const isKept = depths.map((depth) => Number(depth >= deepest));
  const [now, base] = [weights.now, weights.base].map((side) =>
    side.map((weight, stack) => weight * isKept[stack]),
  );
  return { path: path.slice(0, deepest), weights: { now, base }, isKept };
}

/**
 * Each exact count's weight, or -1 for a count outside the tab's phase or the module.
 * @param {Profile} profile
 * @param {Tab} tab
 * @param {string} module
 */
export function countWeights({ counts, modules }, tab, module) {
  if (!counts || tab.name === "focus") return null;
  return Float64Array.from(counts.weight, (weight, at) => {
    const isInTab = tab.name === "run" || counts.part[at] === tab.name;
    return isInTab && (!module || modules[counts.module[at]] === module) ? weight : -1;
  });
}

/** The sum of the weights that are selected. @param {Float64Array} weights */
export const sum = (weights) => weights.reduce((all, weight) => all + Math.max(weight, 0), 0);
