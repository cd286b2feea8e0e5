// Unpacks the distinct stacks, with the reader's transforms applied.

import { data } from "./state.js";
import { dropRepeat, keeper, renamer } from "./transforms.js";

/** How many frames at a stack's root are no function. */
export const GROUP_DEPTH = Number(data.isGrouped);

/** The frame for a stack that has none left. */
const REMOVED = data.frames.push([data.names.push("[removed]") - 1, 0, 0, 0]) - 1;

/** @type {Map<number, number>} */
const stackOfNode = new Map();
export const stackOfTick = Int32Array.from(data.ticks.node, (node) => {
  if (!stackOfNode.has(node)) stackOfNode.set(node, stackOfNode.size);
  return stackOfNode.get(node) ?? 0;
});

const recordedPaths = Array.from(stackOfNode.keys(), (leaf) => {
  const path = [];
  for (let node = leaf; node > 0; node = data.nodes[node - 1][0]) {
    path.push(data.nodes[node - 1][1]);
  }
  return path.reverse();
});

/**
 * @param {State} chosen
 * @returns {Stacks}
 */
export function transformedStacks(chosen) {
  const rename = renamer(chosen.replace);
  const renamed = rename ? data.names.map(rename) : data.names;
  const groups = new Set(data.isGrouped ? recordedPaths.map((path) => path[0]) : []);
  const frameNames = data.frames.map(
    ([name], frame) => (groups.has(frame) || frame === REMOVED ? data.names : renamed)[name],
  );
  const names = [...new Set(frameNames)].sort();
  const indexes = new Map(names.map((name, index) => [name, index]));
  const functionOf = Int32Array.from(frameNames, (name) => indexes.get(name) ?? 0);
  if (!chosen.keep && !chosen.remove && !chosen.collapse) {
    return { names, functionOf, paths: recordedPaths };
  }

  const isKept = names.map(keeper(chosen));
  const paths = recordedPaths.map((recorded) => {
    /** @type {number[]} */
    const path = [];
    for (let depth = GROUP_DEPTH; depth < recorded.length; depth++) {
      if (!isKept[functionOf[recorded[depth]]]) continue;
      path.push(recorded[depth]);
      if (chosen.collapse) dropRepeat(path, functionOf);
    }
    return recorded.slice(0, GROUP_DEPTH).concat(path.length ? path : [REMOVED]);
  });
  return { names, functionOf, paths };
}
