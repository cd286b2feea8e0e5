// One function's hottest lines, callers and callees.

import { isDiff } from "./data.js";
import { byId, element } from "./dom.js";
import { figureCell, nameCell } from "./functions.js";
import { refill } from "./refill.js";

const MOST_LINES = 20;
const MOST_NEIGHBOURS = 20;

/** @typedef {Map<number, number>} Tally */

/**
 * The weight of a function's frames, callers and callees. A stack counts once for each of them.
 * In a recursion only the innermost frame counts, so that the lines add up to the function's total.
 * @param {Shown} shown
 * @param {number} id
 */
function neighbours({ profile, stacks: { paths, functionOf }, weights }, id) {
  /** @type {Tally[]} */
  const [frames, callers, callees] = [new Map(), new Map(), new Map()];
  /** @param {Tally} tally @param {number} key @param {number} weight */
  const add = (tally, key, weight) => tally.set(key, (tally.get(key) ?? 0) + weight);
  paths.forEach((path, stack) => {
    const weight = weights.now[stack] - weights.base[stack];
    if (!weight) return;
    const depths = [];
    for (let depth = profile.groupDepth; depth < path.length; depth++) {
      if (functionOf[path[depth]] === id) depths.push(depth);
    }
    if (!depths.length) return;
    add(frames, path[depths[depths.length - 1]], weight);
    const above = depths
      .filter((at) => at > profile.groupDepth)
      .map((at) => functionOf[path[at - 1]]);
    const below = depths.filter((at) => at + 1 < path.length).map((at) => functionOf[path[at + 1]]);
    for (const caller of new Set(above)) add(callers, caller, weight);
    for (const callee of new Set(below)) add(callees, callee, weight);
  });
  return { frames, callers, callees };
}

/**
 * Adds up the frames of each source line. A line has two if it ran both inlined and not.
 * @param {Profile} profile
 * @param {Tally} frames
 */
function byLine(profile, frames) {
  /** @type {Map<string, [frame: number, weight: number]>} */
  const lines = new Map();
  for (const [frame, weight] of frames) {
    const [, file, line] = profile.frames[frame];
    const key = `${file}:${line}`;
    if (line) lines.set(key, [frame, (lines.get(key)?.[1] ?? 0) + weight]);
  }
  return new Map(lines.values());
}

/** @param {Profile} profile @param {number} frame */
function lineCell(profile, frame) {
  const [, file, line] = profile.frames[frame];
  const place = element("span", "place", `${profile.files[file].split("/").at(-1)}:${line}`);
  const text = profile.sources[file]?.[line] ?? "";
  const cell = element("td", "name", place, " ", text);
  cell.title = `${profile.files[file]}:${line}\n${text}`;
  return cell;
}

/** @param {Shown} shown @param {string} name */
export function drawDetails(shown, name) {
  const { profile } = shown;
  const { names } = shown.stacks;
  const { frames, callers, callees } = neighbours(shown, names.indexOf(name));
  const column = { heading: isDiff ? "change" : "", whole: shown.total.now };
  /** @param {string} title @param {Tally} tally @param {number} most @param {(key: number) => Node} cell */
  const section = (title, tally, most, cell) => {
    const heaviest = [...tally].sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, most);
    const rows = heaviest.map(([key, weight]) =>
      element("tr", "", figureCell(column, weight), cell(key)),
    );
    const table = element("table", "", element("caption", "", title), ...rows);
    return rows.length ? [table] : [];
  };
  const functionCell = (/** @type {number} */ id) => nameCell(names[id]);
  byId("chosen").textContent = byId("chosen").title = name;
  refill(byId("details"), [
    ...section("Hottest lines", byLine(profile, frames), MOST_LINES, (frame) =>
      lineCell(profile, frame),
    ),
    element(
      "div",
      "",
      ...section("Callers", callers, MOST_NEIGHBOURS, functionCell),
      ...section("Callees", callees, MOST_NEIGHBOURS, functionCell),
    ),
  ]);
}
