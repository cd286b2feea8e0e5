// Unpacks an event's data, the first time that the user chooses the event.

import { page } from "./data.js";
import { state } from "./state.js";

/** @type {Map<Data, Profile>} */
const profiles = new Map();

/** The chosen event's profile, or its benchmark's. What the page lacks falls back to the first event or the whole run. */
export function currentProfile() {
  const whole = page.events.find(({ event }) => event === state.event) ?? page.events[0];
  const data = whole.benchmarks.find(({ benchmark }) => benchmark === state.benchmark) ?? whole;
  const { consoleLineMicros, marks, warnings } = whole;
  const profile = profiles.get(data) ?? unpack({ ...data, consoleLineMicros, marks, warnings });
  profiles.set(data, profile);
  return profile;
}

/**
 * @param {Data} data
 * @returns {Profile}
 */
function unpack(data) {
  /** @type {number[][]} */
  const stackPaths = [];
  const stackOfNode = new Int32Array(data.nodes.frame.length + 1).fill(-1);
  // Each node that has a weight becomes one distinct stack, numbered in order of first use.
  const stackOf = (/** @type {number} */ node) => {
    if (stackOfNode[node] < 0) stackOfNode[node] = stackPaths.push(pathTo(node, data.nodes)) - 1;
    return stackOfNode[node];
  };
  const stackOfSample = new Int32Array(data.samples.node).map(stackOf);
  const stackOfCounted = new Int32Array(data.counted?.node ?? []).map(stackOf);
  const name = data.names.length;
  const removed = { name, file: 0, line: 0, isInlined: false, instruction: null };
  const microsOfSample = runningSums(data.samples.micros);
  return {
    ...data,
    names: [...data.names, "[removed]"],
    frames: [...data.frames.map(unpackFrame), removed],
    removedFrame: data.frames.length,
    groupDepth: Number(data.isGrouped),
    stackPaths,
    countedPaths: data.counts?.node.map((leaf) => pathTo(leaf, data.nodes)) ?? [],
    stackOfSample,
    stackOfCounted,
    microsOfSample,
    consoleLineOfSample: runningSums(data.samples.consoleLine),
    endMicros: endOfTimeline(data, microsOfSample.at(-1) ?? 0),
    modes: [...new Set(data.contexts.map((context) => context.mode))],
  };
}

/** The analyzer adds 1 to an instruction's index, so that 0 means none. @param {Data["frames"][0]} packed */
function unpackFrame([name, file, line, isInlined, instruction]) {
  const index = instruction ? instruction - 1 : null;
  return { name, file, line, isInlined: Boolean(isInlined), instruction: index };
}

/**
 * The frames from the root down to a node. Node 0 is the root, and node `n` is stored at `n - 1`.
 * @param {number} leaf
 * @param {Data["nodes"]} nodes
 */
function pathTo(leaf, { parentDistance, frame }) {
  let depth = 0;
  for (let node = leaf; node > 0; node -= parentDistance[node - 1]) depth++;
  // An array that grows by `push` over-allocates, which wastes much memory over many stacks.
  const path = /** @type {number[]} */ (new Array(depth));
  for (let node = leaf; node > 0; node -= parentDistance[node - 1]) path[--depth] = frame[node - 1];
  return path;
}

/** @param {number[]} differences */
function runningSums(differences) {
  let sum = 0;
  return new Float64Array(differences).map((difference) => (sum += difference));
}

/**
 * The latest time of any sample, phase, console line or named mark that the guest set. Samples
 * alone would not do, because a rare event's last sample can come long before the run ends.
 * @param {Data} data
 * @param {number} lastSampleMicros
 */
function endOfTimeline({ tabs, marks, consoleLineMicros, stepMicros }, lastSampleMicros) {
  const ends = [
    ...tabs.map(({ span }) => span?.[1] ?? 0),
    ...marks.map(([, micros]) => micros),
    consoleLineMicros.at(-1) ?? 0,
  ];
  return ends.reduce((a, b) => Math.max(a, b), lastSampleMicros + Math.max(stepMicros, 1));
}
