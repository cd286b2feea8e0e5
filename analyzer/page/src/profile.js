// Unpacks an event's data, the first time that the reader chooses the event.

import { page } from "./data.js";
import { state } from "./state.js";

/** @type {Map<Data, Profile>} */
const profiles = new Map();

/** The chosen event's profile, or the first event's if the URL names one that the page lacks. */
export function currentProfile() {
  const data = page.events.find(({ event }) => event === state.event) ?? page.events[0];
  const profile = profiles.get(data) ?? unpack(data);
  profiles.set(data, profile);
  return profile;
}

/**
 * @param {Data} data
 * @returns {Profile}
 */
function unpack(data) {
  /** @type {number[][]} */
  const recordedPaths = [];
  const stackOfNode = new Int32Array(data.nodes.frame.length + 1).fill(-1);
  const stackOfTick = new Int32Array(data.ticks.node).map((node) => {
    if (stackOfNode[node] < 0) stackOfNode[node] = recordedPaths.push(pathTo(node, data.nodes)) - 1;
    return stackOfNode[node];
  });
  const microsOfTick = runningSums(data.ticks.micros);
  return {
    ...data,
    names: [...data.names, "[removed]"],
    frames: [...data.frames, [data.names.length, 0, 0, 0, 0]],
    removedFrame: data.frames.length,
    groupDepth: Number(data.isGrouped),
    recordedPaths,
    countedPaths: data.counts?.node.map((leaf) => pathTo(leaf, data.nodes)) ?? [],
    stackOfTick,
    microsOfTick,
    lineOfTick: runningSums(data.ticks.line),
    endMicros: endOfTimeline(data, microsOfTick.at(-1) ?? 0),
    modes: [...new Set(data.tracks.map((track) => track.mode))],
  };
}

/**
 * The frames from the root down to a node.
 * @param {number} leaf
 * @param {Data["nodes"]} nodes
 */
function pathTo(leaf, { back, frame }) {
  let depth = 0;
  for (let node = leaf; node > 0; node -= back[node - 1]) depth++;
  // An array that is made at its full size has no spare room, which adds up over many stacks.
  /** @type {number[]} */
  const path = new Array(depth);
  for (let node = leaf; node > 0; node -= back[node - 1]) path[--depth] = frame[node - 1];
  return path;
}

/** @param {number[]} differences */
function runningSums(differences) {
  let sum = 0;
  return new Float64Array(differences).map((difference) => (sum += difference));
}

/**
 * A rare event can end long before the run does, so phases and marks extend the timeline too.
 * @param {Data} data
 * @param {number} lastSample
 */
function endOfTimeline({ tabs, marks, lineMicros, stepMicros }, lastSample) {
  const ends = [
    ...tabs.map(({ span }) => span?.[1] ?? 0),
    ...marks.map(([, micros]) => micros),
    lineMicros.at(-1) ?? 0,
  ];
  return ends.reduce((a, b) => Math.max(a, b), lastSample + Math.max(stepMicros, 1));
}
