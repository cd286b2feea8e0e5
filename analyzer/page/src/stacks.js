// Applies the user's transforms (rename, keep, remove, collapse recursion) to a profile's paths. A
// path lists frames from the root. Each stack has one, and so has each instruction that was counted.

import { dropRepeat, frameFilter, renamer } from "./transforms.js";

/**
 * @param {Profile} profile
 * @param {Pick<State, "keep" | "remove" | "replace" | "collapse">} chosen
 * @returns {Stacks}
 */
export function transformedStacks(profile, chosen) {
  const { stackPaths, countedPaths, removedFrame, groupDepth } = profile;
  const rename = renamer(chosen.replace);
  const renamed = rename ? profile.names.map(rename) : profile.names;
  // A stack may start with a label, such as its vCPU. Labels and `[removed]` are never renamed.
  const labels = new Set(profile.isGrouped ? stackPaths.map((path) => path[0]) : []);
  labels.add(removedFrame);
  const frameNames = profile.frames.map(({ name }, frame) =>
    labels.has(frame) ? profile.names[name] : renamed[name],
  );
  const names = [...new Set(frameNames)].sort();
  const indexes = new Map(names.map((name, index) => [name, index]));
  const functionOf = Int32Array.from(frameNames, (name) => indexes.get(name) ?? 0);
  if (!chosen.keep && !chosen.remove && !chosen.collapse) {
    return { names, functionOf, paths: stackPaths, countedPaths };
  }

  const isKept = names.map(frameFilter(chosen));
  /** The first `groupDepth` frames are labels, and stay. @param {number[]} recorded @param {number} groupDepth */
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
  const paths = stackPaths.map((path) => transformed(path, groupDepth));
  return { names, functionOf, paths, countedPaths: countedPaths.map((it) => transformed(it, 0)) };
}
