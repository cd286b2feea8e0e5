// Computes the costs of functions, source lines and instructions in a selection, by the same rules
// as `hotspots.csv`. A function's self cost is where it is the innermost frame. Its own cost is that
// of its body, including code inlined there. Its total is that of all stacks that contain it.

import { flattened, pathEnds } from "./lookups.js";

/**
 * The paths and weights for own and self costs: the exact counts if any apply, or else the samples.
 * @param {Shown} shown
 */
export const leavesOf = ({ stacks, counted, weights }) =>
  counted
    ? { paths: stacks.countedPaths, weights: counted }
    : { paths: stacks.paths, weights: weights.current };

/**
 * @param {Shown} shown
 * @param {{ paths: number[][], weights: Float64Array }} leaves
 */
export function leafCosts({ profile, stacks: { names, functionOf } }, { paths, weights }) {
  const [self, own] = [0, 0].map(() => new Float64Array(names.length));
  const { owners, leaves } = pathEnds(profile, paths);
  for (let at = 0; at < weights.length; at++) {
    if (weights[at] <= 0) continue;
    self[functionOf[leaves[at]]] += weights[at];
    own[functionOf[owners[at]]] += weights[at];
  }
  return { self, own };
}

/**
 * Each function's total cost. A stack adds to it once, even if the function recurses.
 * @param {Shown} shown
 * @param {Float64Array} weights
 */
export function totalCosts({ profile: { groupDepth }, stacks }, weights) {
  const { functions, starts } = flattened(stacks);
  const total = new Float64Array(stacks.names.length);
  const lastStack = new Int32Array(stacks.names.length).fill(-1);
  for (let stack = 0; stack < weights.length; stack++) {
    const weight = weights[stack];
    const end = weight ? starts[stack + 1] : 0;
    for (let at = starts[stack] + groupDepth; at < end; at++) {
      const id = functions[at];
      if (lastStack[id] !== stack) total[id] += weight;
      lastStack[id] = stack;
    }
  }
  return total;
}

/**
 * Each function's total cost in some whole phases, as the analyzer counted it.
 * @param {Shown} shown
 * @param {CountedPhase[]} phases
 */
export function countedTotals({ profile: { frames }, stacks }, phases) {
  const total = new Float64Array(stacks.names.length);
  for (const [frame, weight] of phases.flatMap(({ totals }) => totals)) {
    const { line, instruction } = frames[frame];
    if (!line && instruction === null) total[stacks.functionOf[frame]] += weight;
  }
  return total;
}

/**
 * The part of each function's own cost that only waited. It is known only for whole phases, and is
 * null if nothing waited.
 * @param {Shown} shown
 */
export function waitingCosts({ stacks, wholePhases }) {
  const waits = wholePhases?.flatMap(({ waiting }) => waiting) ?? [];
  const costs = new Float64Array(stacks.names.length);
  for (const [frame, weight] of waits) costs[stacks.functionOf[frame]] += weight;
  return waits.length ? costs : null;
}

/**
 * The weight of a function's callers or callees in some whole phases, and the number of calls. An
 * inlined function has no calls.
 * @param {Shown} shown
 * @param {CountedPhase[]} phases
 * @param {number} id
 * @param {"callers" | "callees"} direction
 */
export function countedNeighbours({ stacks: { names, functionOf } }, phases, id, direction) {
  const [weights, counts] = [0, 0].map(() => new Float64Array(names.length));
  for (const [caller, callee, weight, count] of phases.flatMap(({ calls }) => calls)) {
    const [own, other] = direction === "callers" ? [callee, caller] : [caller, callee];
    if (functionOf[own] !== id) continue;
    weights[functionOf[other]] += weight;
    counts[functionOf[other]] += count ?? 0;
  }
  return { weights, counts };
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
 * Splits the cost of function `id` by a key such as the source line. Each key gets the cost in the
 * function's own code, in its inlined copies, and in its callees (`beneath`).
 * @template Key
 * @param {Shown} shown
 * @param {number} id
 * @param {(frame: number) => Key | null} keyOf null skips the frame
 */
export function costsByKey(shown, id, keyOf) {
  const { profile, stacks } = shown;
  /** @typedef {{ frame: number, own: number, inlined: number, beneath: number, lastStack: number }} Cost */
  /** @type {Map<Key, Cost>} */
  const costs = new Map();
  /** @type {(Cost | null | undefined)[]} */
  const costOfFrame = new Array(profile.frames.length);
  /** @param {number} frame */
  const costOf = (frame) => {
    if (costOfFrame[frame] !== undefined) return costOfFrame[frame];
    const key = keyOf(frame);
    if (key !== null && !costs.has(key))
      costs.set(key, { frame, own: 0, inlined: 0, beneath: 0, lastStack: -1 });
    return (costOfFrame[frame] = key === null ? null : costs.get(key));
  };
  // Counted stacks have no lines, so a selection without counts by instruction uses the samples.
  const leaves = shown.counted
    ? leavesOf(shown)
    : { paths: stacks.paths, weights: shown.sampledWeights };
  const { depths: ownerDepths, owners, leaves: innermost } = pathEnds(profile, leaves.paths);
  for (let at = 0; at < leaves.weights.length; at++) {
    const hasInlined = owners[at] !== innermost[at];
    if (leaves.weights[at] <= 0 || (!hasInlined && stacks.functionOf[owners[at]] !== id)) continue;
    const path = leaves.paths[at];
    let depth = ownerDepths[at];
    while (depth < path.length && stacks.functionOf[path[depth]] !== id) depth++;
    const cost = depth < path.length ? costOf(path[depth]) : null;
    if (cost) cost[depth === ownerDepths[at] ? "own" : "inlined"] += leaves.weights[at];
  }
  if (shown.wholePhases) {
    for (const [frame, weight] of shown.wholePhases.flatMap(({ totals }) => totals)) {
      const cost = stacks.functionOf[frame] === id ? costOf(frame) : null;
      if (cost) cost.beneath += weight;
    }
    return costs;
  }
  const [{ depths }, { functions, starts }] = [pathEnds(profile, stacks.paths), flattened(stacks)];
  const [weights, { groupDepth }] = [shown.sampledWeights, profile];
  for (let stack = 0; stack < weights.length; stack++) {
    const start = starts[stack];
    const end = weights[stack] ? depths[stack] : 0;
    for (let depth = groupDepth; depth < end; depth++) {
      const cost = functions[start + depth] === id ? costOf(stacks.paths[stack][depth]) : null;
      if (!cost || cost.lastStack === stack) continue;
      cost.beneath += weights[stack];
      cost.lastStack = stack;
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
export function neighbours({ profile: { groupDepth }, stacks }, id, weights) {
  const { functions, starts } = flattened(stacks);
  const [callers, callees] = [0, 0].map(() => new Float64Array(stacks.names.length));
  const [lastCaller, lastCallee] = [0, 0].map(() => new Int32Array(stacks.names.length).fill(-1));
  for (let stack = 0; stack < weights.length; stack++) {
    const first = starts[stack] + groupDepth;
    const end = weights[stack] ? starts[stack + 1] : 0;
    for (let at = first; at < end; at++) {
      if (functions[at] !== id) continue;
      if (at > first && lastCaller[functions[at - 1]] !== stack) {
        callers[functions[at - 1]] += weights[stack];
        lastCaller[functions[at - 1]] = stack;
      }
      if (at + 1 < end && lastCallee[functions[at + 1]] !== stack) {
        callees[functions[at + 1]] += weights[stack];
        lastCallee[functions[at + 1]] = stack;
      }
    }
  }
  return { callers, callees };
}

/**
 * The own, nearest and total cost of each category. `nearest` charges a stack to its innermost
 * frame that has a category. The last element of each array is for the samples in no category.
 * @param {Shown} shown
 */
export function categoryCosts(shown) {
  const { profile, stacks } = shown;
  const other = profile.categories.length;
  const [own, nearest, total] = [0, 0, 0].map(() => new Float64Array(other + 1));
  const categoryOf = Int32Array.from(profile.frames, ({ name }) =>
    Object.hasOwn(profile.categoryOf, profile.names[name])
      ? profile.categoryOf[profile.names[name]]
      : other,
  );
  /** @param {number[]} path @param {number} minDepth */
  const innermost = (path, minDepth) => {
    let depth = path.length - 1;
    while (depth > minDepth && categoryOf[path[depth]] === other) depth--;
    return categoryOf[path[depth]];
  };
  const leaves = leavesOf(shown);
  const { depths } = pathEnds(profile, leaves.paths);
  leaves.weights.forEach((weight, at) => {
    if (weight > 0) own[innermost(leaves.paths[at], depths[at])] += weight;
  });
  const lastStack = new Int32Array(other + 1).fill(-1);
  shown.weights.current.forEach((weight, stack) => {
    if (!weight) return;
    const path = stacks.paths[stack];
    const near = innermost(path, profile.groupDepth);
    nearest[near] += weight;
    for (let depth = profile.groupDepth; depth < path.length; depth++) {
      const category = categoryOf[path[depth]];
      if (lastStack[category] !== stack && (category !== other || near === other))
        total[category] += weight;
      lastStack[category] = stack;
    }
  });
  return { own, nearest, total };
}
