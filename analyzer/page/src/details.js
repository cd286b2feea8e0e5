// The details panel: one function's source lines, callers and callees.

import {
  beneathMethod,
  changeColumn,
  comparisonColumns,
  figureColumn,
  inlinedLink,
  lineMethod,
  nameCell,
  smallTable,
  sourceCell,
  stackMethod,
} from "./cells.js";
import { lookupsOf, sampledFigure } from "./changes.js";
import { costsByKey, countedNeighbours, neighbours } from "./costs.js";
import { page } from "./data.js";
import { byId, element } from "./dom.js";
import { fileAndLine, isSignificant } from "./format.js";
import { refill } from "./refill.js";
import { state, update } from "./state.js";

const MAX_SOURCE_LINES = 20;
const MAX_NEIGHBOURS = 20;

/** The table of a function's source lines. The first row is the `hottest_line` of `hotspots.csv`. @param {Shown} shown @param {number} id */
function hottestLines(shown, id) {
  const { profile, whole } = shown;
  const { frames, files, unit } = profile;
  const lineKey = (/** @type {number} */ frame) =>
    frames[frame].line ? frames[frame].file * 2 ** 32 + frames[frame].line : null;
  const lines = [...costsByKey(shown, id, lineKey).values()].map((cost) => {
    const { file, line } = frames[cost.frame];
    return { ...cost, path: files[file], line, text: profile.sources[file]?.[line] ?? "" };
  });
  const byPlace = (/** @type {typeof lines[0]} */ a, /** @type {typeof lines[0]} */ b) =>
    a.path === b.path ? a.line - b.line : a.path < b.path ? -1 : 1;
  lines.sort(
    (a, b) =>
      b.own - a.own ||
      b.inlined - a.inlined ||
      (a.own ? 0 : b.beneath - a.beneath) ||
      byPlace(a, b),
  );
  const costs = /** @type {const} */ ([
    ["Own", "own", lineMethod(shown)],
    ["Inlined", "inlined", lineMethod(shown)],
    ["Beneath", "beneath", beneathMethod(shown)],
  ]);
  const columns = costs
    .filter(([, cost]) => lines.some((line) => line[cost]))
    .map(([heading, cost, method]) => {
      const values = lines.map((line) => line[cost]);
      return figureColumn(heading, method, unit, values, whole);
    });
  // Rows are picked by the sum of all three costs, so that a line with costly callees is listed.
  const weight = (/** @type {number} */ row) =>
    lines[row].own + lines[row].inlined + lines[row].beneath;
  const byWeight = [...lines.keys()].sort((a, b) => weight(b) - weight(a));
  const heaviest = new Set(byWeight.slice(0, MAX_SOURCE_LINES));
  const rows = [...lines.keys()].filter((row) => !row || heaviest.has(row));
  return smallTable("Hottest lines", columns, rows, (row) => {
    const { path, line, text } = lines[row];
    const cell = sourceCell(fileAndLine(path, line), text);
    cell.title = `${path}:${line}\n${text}`;
    return cell;
  });
}

/** The table of a function's source lines in a diff. Significant changes come first, the largest at the top. @param {Shown} shown @param {TabChange} change @param {string} name */
function changedLines({ profile, isWholeTab }, change, name) {
  const lines = lookupsOf(change).lines.get(name) ?? [];
  const method = change.isExact ? "counted" : "sampled";
  const figures = lines.map(([, , , figure]) => figure);
  const columns = comparisonColumns(method, profile.unit, figures);
  const size = (/** @type {number} */ row) =>
    isSignificant(figures[row]) ? Math.abs(columns[0].rank(row)) : 0;
  const rows = [...lines.keys()].sort((a, b) => size(b) - size(a));
  return smallTable(isWholeTab ? "Lines" : "Lines, under all callers", columns, rows, (row) => {
    const [place, text, inlined] = lines[row];
    const link = inlinedLink(inlined, () => update({ chosen: inlined }));
    return sourceCell(place, text, link);
  });
}

/** The number of calls, left blank for an inlined function. @param {Float64Array} counts by row @returns {Column} */
function callsColumn(counts) {
  const column = figureColumn("Calls", "counted", "", counts);
  return { ...column, cell: (row) => (counts[row] ? column.cell(row) : element("td", "")) };
}

/** @param {Shown} shown @param {string} name */
function neighbourTables(shown, name) {
  const { profile, stacks, tab, weights } = shown;
  const id = stacks.names.indexOf(name);
  const directions = /** @type {const} */ ([
    ["Callers", "callers"],
    ["Callees", "callees"],
  ]);
  const sides = [weights.current, weights.base].map((side) => neighbours(shown, id, side));
  return directions.flatMap(([title, direction]) => {
    const counted = shown.wholePhases && countedNeighbours(shown, shown.wholePhases, id, direction);
    const [current, base] = [counted?.weights ?? sides[0][direction], sides[1][direction]];
    const { change } = tab;
    const column = change
      ? changeColumn("Change", profile.isSampled ? "sampled" : "", profile.unit, (row) => {
          const callee = direction === "callers" ? name : stacks.names[row];
          return sampledFigure(change, { current: current[row], base: base[row] }, callee);
        })
      : figureColumn("Cost", stackMethod(shown), profile.unit, current, shown.total.current);
    const rows = [...stacks.names.keys()].filter((row) => current[row] || base[row]);
    const size = (/** @type {number} */ row) => Math.abs(column.rank(row));
    rows.sort((a, b) => size(b) - size(a) || current[b] - current[a]);
    const largest = rows.slice(0, MAX_NEIGHBOURS);
    const calls = counted?.counts.some(Boolean) ? [callsColumn(counted.counts)] : [];
    return smallTable(title, [column, ...calls], largest, (row) => nameCell(stacks.names[row]));
  });
}

/** A link from a diff to the same function in the new run's page. @param {Shown} shown @param {string} chosen */
function drawRunLink({ profile, tab }, chosen) {
  const link = /** @type {HTMLAnchorElement} */ (byId("in-run"));
  const view = new URLSearchParams({
    event: profile.event,
    benchmark: profile.benchmark,
    tab: tab.name,
    chosen,
    code: "true",
    theme: state.theme,
  });
  link.hidden = !page.summary?.runPage || !chosen;
  link.href = `${page.summary?.runPage}#${view}`;
}

/** @param {Shown} shown @param {string} name */
export function drawDetails(shown, name) {
  const { change } = shown.tab;
  const lines = change
    ? changedLines(shown, change, name)
    : hottestLines(shown, shown.stacks.names.indexOf(name));
  const tables = [...lines, element("div", "", ...neighbourTables(shown, name))];
  if (byId("chosen").textContent !== name) byId("details").scrollTo(0, 0);
  byId("chosen").textContent = byId("chosen").title = name;
  const isEmpty = !tables.some((table) => table.textContent);
  const reason = change
    ? "Neither side has source lines or stacks for this function."
    : "This function has no source lines, callers or callees in this selection.";
  refill(byId("details"), isEmpty && name ? [element("p", "place", reason)] : tables);
  drawRunLink(shown, name);
}
