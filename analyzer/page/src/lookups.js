// Lookup tables that are built once for a set of stacks, so that a new selection need not walk them.

import { lastResultCache } from "./dom.js";

const cachedFlattened = lastResultCache();
/** @type {WeakMap<number[][], { depths: Int32Array, owners: Int32Array, leaves: Int32Array }>} */
const cachedEnds = new WeakMap();

/**
 * For each path: in `owners` its last frame that is not inlined, in `depths` that frame's depth, and
 * in `leaves` its very last frame.
 * @param {Profile} profile
 * @param {number[][]} paths
 */
export function pathEnds({ frames }, paths) {
  const known = cachedEnds.get(paths);
  if (known) return known;
  const [depths, owners, leaves] = [0, 0, 0].map(() => new Int32Array(paths.length));
  paths.forEach((path, at) => {
    let depth = path.length - 1;
    leaves[at] = path[depth];
    while (depth > 0 && frames[path[depth]].isInlined) depth--;
    depths[at] = depth;
    owners[at] = path[depth];
  });
  cachedEnds.set(paths, { depths, owners, leaves });
  return { depths, owners, leaves };
}

/**
 * The functions of all stacks in one array. Stack `i` runs from `starts[i]` up to `starts[i + 1]`.
 * @param {Stacks} stacks
 * @returns {{ functions: Int32Array, starts: Int32Array }}
 */
export const flattened = (stacks) =>
  cachedFlattened([stacks], () => {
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
