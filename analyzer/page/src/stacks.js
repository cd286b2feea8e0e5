// Applies the reader's transforms to the distinct stacks.

import { dropRepeat, keeper, renamer } from "./transforms.js";

/**
 * @param {Profile} profile
 * @param {Pick<State, "keep" | "remove" | "replace" | "collapse">} chosen
 * @returns {Stacks}
 */
export function transformedStacks(profile, chosen) {
  const { recordedPaths, countedPaths, removedFrame, groupDepth } = profile;
  const rename = renamer(chosen.replace);
  const renamed = rename ? profile.names.map(rename) : profile.names;
  const groups = new Set(profile.isGrouped ? recordedPaths.map((path) => path[0]) : []);
  const frameNames = profile.frames.map(
    ([name], frame) =>
      (groups.has(frame) || frame === removedFrame ? profile.names : renamed)[name],
  );
  const names = [...new Set(frameNames)].sort();
  const indexes = new Map(names.map((name, index) => [name, index]));
  const functionOf = Int32Array.from(frameNames, (name) => indexes.get(name) ?? 0);
  if (!chosen.keep && !chosen.remove && !chosen.collapse) {
    return { names, functionOf, paths: recordedPaths, countedPaths };
  }

  const isKept = names.map(keeper(chosen));
  /** @param {number[]} recorded @param {number} groupDepth */
  const transformed = (recorded, groupDepth) => {
    /** @type {number[]} */
    const path = [];
    for (let depth = groupDepth; depth < recorded.length; depth++) {
      if (!isKept[functionOf[recorded[depth]]]) continue;
      path.push(recorded[depth]);
      if (chosen.collapse) dropRepeat(path, functionOf);
    }
    return recorded.slice(0, groupDepth).concat(path.length ? path : [removedFrame]);
  };
  const paths = recordedPaths.map((path) => transformed(path, groupDepth));
  return { names, functionOf, paths, countedPaths: countedPaths.map((it) => transformed(it, 0)) };
}
