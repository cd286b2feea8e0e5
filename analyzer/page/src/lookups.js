// Lookup tables that are built once for a set of stacks, so that a new selection need not walk them.

import { lastResult } from "./dom.js";

const rememberedRow = lastResult();
/** @type {WeakMap<number[][], { depths: Int32Array, owners: Int32Array, leaves: Int32Array }>} */
const rememberedEnds = new WeakMap();

/**
 * For each path: in `owners` its last frame that is not inlined, in `depths` that frame's depth, and
 * in `leaves` its very last frame.
 * @param {Profile} profile
 * @param {number[][]} paths
 */
export function endsOf({ frames }, paths) {
  const known = rememberedEnds.get(paths);
  if (known) return known;
  const [depths, owners, leaves] = [0, 0, 0].map(() => new Int32Array(paths.length));
  paths.forEach((path, at) => {
    let depth = path.length - 1;
    leaves[at] = path[depth];
    while (depth > 0 && frames[path[depth]][3]) depth--;
    depths[at] = depth;
    owners[at] = path[depth];
  });
  rememberedEnds.set(paths, { depths, owners, leaves });
  return { depths, owners, leaves };
}

/**
 * The functions of all stacks in one array. Stack `i` runs from `starts[i]` up to `starts[i + 1]`.
 * @param {Stacks} stacks
 * @returns {{ functions: Int32Array, starts: Int32Array }}
 */
export const rowOf = (stacks) =>
  rememberedRow([stacks], () => {
    const { paths, functionOf } = stacks;
    const starts = new Int32Array(paths.length + 1);
    paths.forEach((path, stack) => (starts[stack + 1] = starts[stack] + path.length));
    const functions = new Int32Array(starts[paths.length]);
    paths.forEach((path, stack) => {
      const start = starts[stack];
      for (let depth = 0; depth < path.length; depth++)
        functions[start + depth] = functionOf[path[depth]];
    });
    return { functions, starts };
  });
