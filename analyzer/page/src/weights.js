// Adds up the weights of the samples and exact counts that the user selected. A sample's context is
// its phase, vCPU, task and module. Weights are summed separately for the two sides of a diff.

import { flattened } from "./lookups.js";

/**
 * Whether a tab shows a phase. What was counted in the focus stands apart, as a phase of that name.
 * @param {string} phase
 * @param {Tab} tab
 */
export const isInTab = (phase, tab) =>
  phase === tab.name || (tab.name === "run" && !tab.change && phase !== "focus");

/**
 * For each context, whether it passes the tab and the filters. A tab is a phase, the whole run, or
 * the stacks that match `--focus`.
 * @param {Profile} profile
 * @param {Tab} tab
 * @param {Pick<State, "cpu" | "task" | "module">} filters
 */
export function shownContexts({ contexts, cpus, tasks, modules }, tab, { cpu, task, module }) {
  return Uint8Array.from(contexts, (context) =>
    Number(
      (tab.name === "focus" ? context.isFocused : isInTab(context.phase, tab)) &&
        (!cpu || cpus[context.cpu] === cpu) &&
        (!task || tasks[context.task] === task) &&
        (!module || modules[context.module] === module),
    ),
  );
}

/**
 * Makes a test of whether a sample lies in the selected console lines and the selected time.
 * @param {Profile} profile
 * @param {Pick<State, "lines" | "time">} range
 * @returns {(sample: number) => boolean}
 */
export function rangeTest({ consoleLineOfSample, microsOfSample }, { lines, time }) {
  /** @param {Span | null} span @param {number} position */
  const contains = (span, position) => !span || (position >= span[0] && position <= span[1]);
  return (sample) =>
    contains(lines, consoleLineOfSample[sample]) && contains(time, microsOfSample[sample]);
}

/**
 * Sums, for each stack, the selected weights among the samples or among the counted stacks.
 * @param {Profile} profile
 * @param {{ context: number[], weight: number[] }} entries
 * @param {Int32Array} stackOfEntry
 * @param {(entry: number) => boolean | number} isSelected
 */
export function stackWeights(
  { contexts, stackPaths },
  { context, weight },
  stackOfEntry,
  isSelected,
) {
  const [current, base] = [0, 0].map(() => new Float64Array(stackPaths.length));
  for (let at = 0; at < context.length; at++) {
    if (isSelected(at))
      (contexts[context[at]].isBase ? base : current)[stackOfEntry[at]] += weight[at];
  }
  return { current, base };
}

/**
 * Applies a zoom: finds the longest prefix of `path` that a stack with any weight starts with, and
 * zeroes the weights of the stacks that do not start with that prefix.
 * @param {Stacks} stacks
 * @param {Sides<Float64Array>} weights
 * @param {string[]} path the function names down to the zoomed frame
 * @param {number} invertFrom the depth from which a stack is read leaf first, as in an inverted graph
 */
export function zoomed(stacks, weights, path, invertFrom) {
  if (!path.length) return { path, weights, isKept: null };
  const { functions, starts } = flattened(stacks);
  const wanted = path.map((name) => stacks.names.indexOf(name));
  let deepest = 0;
  const depths = new Int32Array(stacks.paths.length);
  for (let stack = 0; stack < depths.length; stack++) {
    const length = starts[stack + 1] - starts[stack];
    let depth = 0;
    for (; depth < wanted.length && depth < length; depth++) {
      const offset = depth < invertFrom ? depth : length - 1 - depth + invertFrom;
      if (functions[starts[stack] + offset] !== wanted[depth]) break;
    }
    if (weights.current[stack] || weights.base[stack]) deepest = Math.max(deepest, depth);
    depths[stack] = depth;
  }
  const isKept = depths.map((depth) => Number(depth >= deepest));
  const [current, base] = [weights.current, weights.base].map((side) =>
    side.map((weight, stack) => weight * isKept[stack]),
  );
  return { path: path.slice(0, deepest), weights: { current, base }, isKept };
}

/**
 * For each stack, whether it starts with a zoom's path apart from missing frames. A counted stack
 * has the functions that left by a tail call, and a sampled one does not.
 * @param {Stacks} stacks
 * @param {string[]} path
 * @param {number} invertFrom as for `zoomed`
 */
export function looselyZoomed(stacks, path, invertFrom) {
  if (!path.length) return null;
  const { functions, starts } = flattened(stacks);
  const wanted = path.map((name) => stacks.names.indexOf(name));
  return Int32Array.from(stacks.paths, ({ length }, stack) => {
    let found = -1;
    for (let depth = 0; depth < length; depth++) {
      const offset = depth < invertFrom ? depth : length - 1 - depth + invertFrom;
      found = wanted.indexOf(functions[starts[stack] + offset], found + 1);
      if (found < 0 || (depth === invertFrom && found !== depth)) return 0;
      if (found === wanted.length - 1) return 1;
    }
    return 0;
  });
}

/**
 * Each exact count's weight, or -1 for a count outside the tab's phase or the chosen module. The
 * result is null without counts. The focus has counts only if stacks were counted.
 * @param {Profile} profile
 * @param {Tab} tab
 * @param {string} module
 */
export function countWeights({ counts, counted, modules }, tab, module) {
  if (!counts || (tab.name === "focus" && !counted)) return null;
  return Float64Array.from(counts.weight, (weight, at) => {
    const isInModule = !module || modules[counts.module[at]] === module;
    return isInTab(counts.phase[at], tab) && isInModule ? weight : -1;
  });
}

/** Sums weights, skipping the -1 of an unselected count. @param {Float64Array} weights */
export const sum = (weights) => weights.reduce((all, weight) => all + Math.max(weight, 0), 0);
