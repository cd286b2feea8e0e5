// Adds up the weights of the samples and exact counts that the user selected. A sample's context is
// its phase, vCPU, task and module. Weights are summed separately for the two sides of a diff.

import { flattened } from "./lookups.js";

/**
 * For each context, whether it passes the tab and the filters. A tab is a phase, the whole run, or
 * the stacks that match `--focus`.
 * @param {Profile} profile
 * @param {Tab} tab
 * @param {Pick<State, "cpu" | "task" | "module">} filters
 */
export function shownContexts({ contexts, cpus, tasks, modules }, tab, { cpu, task, module }) {
  const isEveryPhase = tab.name === "run" && !tab.change;
  return Uint8Array.from(contexts, (context) =>
    Number(
      (tab.name === "focus" ? context.isFocused : isEveryPhase || context.phase === tab.name) &&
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
 * Sums, for each stack, the weights of the samples that are in a shown context and in the range.
 * @param {Profile} profile
 * @param {Uint8Array} isShown for each context
 * @param {(sample: number) => boolean} isInRange
 */
export function stackWeights(
  { samples, contexts, stackOfSample, sampledPaths },
  isShown,
  isInRange,
) {
  const [current, base] = [0, 0].map(() => new Float64Array(sampledPaths.length));
  for (let sample = 0; sample < samples.context.length; sample++) {
    const context = samples.context[sample];
    if (!isShown[context] || !isInRange(sample)) continue;
    (contexts[context].isBase ? base : current)[stackOfSample[sample]] += samples.weight[sample];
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
 * Each exact count's weight, or -1 for a count outside the tab's phase or the chosen module. The
 * result is null without counts, and for the focus tab, which needs the callers that counts lack.
 * @param {Profile} profile
 * @param {Tab} tab
 * @param {string} module
 */
export function countWeights({ counts, modules }, tab, module) {
  if (!counts || tab.name === "focus") return null;
  return Float64Array.from(counts.weight, (weight, at) => {
    const isInTab = tab.name === "run" || counts.phase[at] === tab.name;
    return isInTab && (!module || modules[counts.module[at]] === module) ? weight : -1;
  });
}

/** Sums weights, skipping the -1 of an unselected count. @param {Float64Array} weights */
export const sum = (weights) => weights.reduce((all, weight) => all + Math.max(weight, 0), 0);
