// What each function, line and instruction costs in a selection. These follow the analyzer's own rules,
// so that the page agrees with `hotspots.csv`.

import { lastResult } from "./dom.js";

const rememberedHolders = lastResult();
/** @type {WeakMap<number[][], { depths: Int32Array, owners: Int32Array, leaves: Int32Array }>} */
const rememberedEnds = new WeakMap();

/**
 * The paths at whose ends the cost arose, with their weights: counted if they were, else sampled.
 * @param {Shown} shown
 */
export const leavesOf = ({ stacks, counted, weights }) =>
  counted
    ? { paths: stacks.countedPaths, weights: counted }
    : { paths: stacks.paths, weights: weights.now };

/**
 * For each path, the depth and the frame of the function whose instruction ran, and the last of the
 * frames that are inlined there.
 * @param {Profile} profile
 * @param {number[][]} paths
 */
function endsOf({ frames }, paths) {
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
 * The stacks that hold a function.
 * @param {Stacks} stacks
 * @param {number} id
 * @returns {number[]}
 */
const holdersOf = (stacks, id) =>
  rememberedHolders([stacks, id], () => {
    const { paths, functionOf } = stacks;
    const holders = [];
    for (let stack = 0; stack < paths.length; stack++) {
      const path = paths[stack];
      let depth = 0;
      while (depth < path.length && functionOf[path[depth]] !== id) depth++;
      if (depth < path.length) holders.push(stack);
    }
    return holders;
  });

/**
 * @param {Shown} shown
 * @param {{ paths: number[][], weights: Float64Array }} leaves
 */
export function leafCosts({ profile, stacks: { names, functionOf } }, { paths, weights }) {
  const [self, own] = [0, 0].map(() => new Float64Array(names.length));
  const { owners, leaves } = endsOf(profile, paths);
  for (let at = 0; at < weights.length; at++) {
    if (weights[at] <= 0) continue;
    self[functionOf[leaves[at]]] += weights[at];
    own[functionOf[owners[at]]] += weights[at];
  }
  return { self, own };
}

/**
 * A stack adds to a function's total once, even if the function recurses.
 * @param {Shown} shown
 * @param {Float64Array} weights
 */
export function totalCosts({ profile, stacks: { names, functionOf, paths } }, weights) {
  const total = new Float64Array(names.length);
  const countedFor = new Int32Array(names.length).fill(-1);
  for (let stack = 0; stack < weights.length; stack++) {
    const [weight, path] = [weights[stack], paths[stack]];
    for (let depth = profile.groupDepth; weight && depth < path.length; depth++) {
      const id = functionOf[path[depth]];
      if (countedFor[id] !== stack) total[id] += weight;
      countedFor[id] = stack;
    }
  }
  return total;
}

/**
 * How often each function was entered, where that was counted. NaN is unknown.
 * @param {Shown} shown
 */
export function entryCounts({ profile, stacks: { names, functionOf, countedPaths }, counted }) {
  if (!counted || !profile.counts?.entries.length) return null;
  const entries = new Float64Array(names.length);
  profile.counts.entries.forEach((count, at) => {
    // A transform may have dropped the function that was entered.
    const isKept = countedPaths[at][0] === profile.countedPaths[at][0];
    if (counted[at] >= 0 && isKept) entries[functionOf[countedPaths[at][0]]] += count ?? NaN;
  });
  return entries;
}

/**
 * One function's cost by some key of its frames: in its own code, in its inlined copies, and in the
 * samples beneath its calls.
 * @template Key
 * @param {Shown} shown
 * @param {number} id
 * @param {(frame: number) => Key | null} keyOf
 */
export function costsInside(shown, id, keyOf) {
  const { profile, stacks } = shown;
  /** @type {Map<Key, { frame: number, own: number, inlined: number, beneath: number }>} */
  const costs = new Map();
  /** @param {number} frame */
  const entry = (frame) => {
    const key = keyOf(frame);
    if (key === null) return null;
    const found = costs.get(key) ?? { frame, own: 0, inlined: 0, beneath: 0 };
    costs.set(key, found);
    return found;
  };
  const [leaves, holders] = [leavesOf(shown), holdersOf(stacks, id)];
  const leafDepths = endsOf(profile, leaves.paths).depths;
  for (const at of shown.counted ? leaves.paths.keys() : holders) {
    const [weight, path] = [leaves.weights[at], leaves.paths[at]];
    if (weight <= 0) continue;
    let depth = leafDepths[at];
    while (depth < path.length && stacks.functionOf[path[depth]] !== id) depth++;
    const cost = depth < path.length ? entry(path[depth]) : null;
    if (cost) cost[depth === leafDepths[at] ? "own" : "inlined"] += weight;
  }
  /** @type {Map<unknown, number>} */
  const countedFor = new Map();
  const { depths } = endsOf(profile, stacks.paths);
  for (const stack of holders) {
    const [weight, path] = [shown.weights.now[stack], stacks.paths[stack]];
    for (let depth = profile.groupDepth; weight && depth < depths[stack]; depth++) {
      const cost = stacks.functionOf[path[depth]] === id ? entry(path[depth]) : null;
      if (!cost || countedFor.get(cost) === stack) continue;
      cost.beneath += weight;
      countedFor.set(cost, stack);
    }
  }
  return costs;
}

/**
 * The weight of a function's callers and callees. A stack counts once for each of them.
 * @param {Shown} shown
 * @param {number} id
 * @param {Float64Array} weights
 */
export function neighbours({ profile, stacks }, id, weights) {
  const { names, paths, functionOf } = stacks;
  const [callers, callees] = [0, 0].map(() => new Float64Array(names.length));
  const [lastCaller, lastCallee] = [0, 0].map(() => new Int32Array(names.length).fill(-1));
  for (const stack of holdersOf(stacks, id)) {
    const [weight, path] = [weights[stack], paths[stack]];
    for (let depth = profile.groupDepth + 1; weight && depth < path.length; depth++) {
      const caller = functionOf[path[depth - 1]];
      const callee = functionOf[path[depth]];
      if (callee === id && lastCaller[caller] !== stack) {
        callers[caller] += weight;
        lastCaller[caller] = stack;
      }
      if (caller === id && lastCallee[callee] !== stack) {
        callees[callee] += weight;
        lastCallee[callee] = stack;
      }
    }
  }
  return { callers, callees };
}

/**
 * Own, nearest and total for each category, and last for what is in none.
 * @param {Shown} shown
 */
export function categoryCosts(shown) {
  const { profile, stacks } = shown;
  const other = profile.categories.length;
  const [own, nearest, total] = [0, 0, 0].map(() => new Float64Array(other + 1));
  const categoryOf = Int32Array.from(profile.frames, ([name]) =>
    Object.hasOwn(profile.categoryOf, profile.names[name])
      ? profile.categoryOf[profile.names[name]]
      : other,
  );
  /** @param {number[]} path @param {number} least */
  const innermost = (path, least) => {
    let depth = path.length - 1;
    while (depth > least && categoryOf[path[depth]] === other) depth--;
    return categoryOf[path[depth]];
  };
  const leaves = leavesOf(shown);
  const { depths } = endsOf(profile, leaves.paths);
  leaves.weights.forEach((weight, at) => {
    if (weight > 0) own[innermost(leaves.paths[at], depths[at])] += weight;
  });
  const countedFor = new Int32Array(other + 1).fill(-1);
  shown.weights.now.forEach((weight, stack) => {
    if (!weight) return;
    const path = stacks.paths[stack];
    const near = innermost(path, profile.groupDepth);
    nearest[near] += weight;
    for (let depth = profile.groupDepth; depth < path.length; depth++) {
      const category = categoryOf[path[depth]];
      if (countedFor[category] !== stack && (category !== other || near === other))
        total[category] += weight;
      countedFor[category] = stack;
    }
  });
  return { own, nearest, total };
}
