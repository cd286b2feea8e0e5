// The details panel: one function's lines, callers and callees.

import {
  changeColumn,
  figureColumn,
  inlinedLink,
  nameCell,
  smallTable,
  sourceCell,
  stackMethod,
} from "./cells.js";
import { sampledFigure, tablesOf } from "./changes.js";
import { costsInside, neighbours } from "./costs.js";
import { page } from "./data.js";
import { byId, element } from "./dom.js";
import { isSure, placeOf } from "./format.js";
import { refill } from "./refill.js";
import { state, update } from "./state.js";

const MOST_LINES = 20;
const MOST_NEIGHBOURS = 20;

/** The table of a function's lines. The first line is the `hottest_line` of `hotspots.csv`. @param {Shown} shown @param {number} id */
function hottestLines(shown, id) {
  const { profile, whole } = shown;
  const { frames, files, unit } = profile;
  const lineOf = (/** @type {number} */ frame) =>
    frames[frame][2] ? frames[frame][1] * 2 ** 32 + frames[frame][2] : null;
  const lines = [...costsInside(shown, id, lineOf).values()].map((cost) => {
    const [, file, line] = frames[cost.frame];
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
  const ofLeaves = shown.counted ? "counted" : stackMethod(profile);
  const costs = /** @type {const} */ ([
    ["Own", "own", ofLeaves],
    ["Inlined", "inlined", ofLeaves],
    ["Beneath", "beneath", stackMethod(profile)],
  ]);
  const columns = costs
    .filter(([, cost]) => lines.some((line) => line[cost]))
    .map(([heading, cost, method]) =>
      figureColumn(
        heading,
        method,
        unit,
        lines.map((line) => line[cost]),
        whole,
      ),
    );
  // A line that only calls may matter more than one that costs little itself.
  const weight = (/** @type {number} */ row) =>
    lines[row].own + lines[row].inlined + lines[row].beneath;
  const heaviest = new Set(
    [...lines.keys()].sort((a, b) => weight(b) - weight(a)).slice(0, MOST_LINES),
  );
  const rows = [...lines.keys()].filter((row) => !row || heaviest.has(row));
  return smallTable("Hottest lines", columns, rows, (row) => {
    const { path, line, text } = lines[row];
    const cell = sourceCell(placeOf(path, line), text);
    cell.title = `${path}:${line}\n${text}`;
    return cell;
  });
}

/** The table of a function's lines in a diff. Significant changes come first, the largest at the top. @param {Shown} shown @param {TabChange} change @param {string} name */
function changedLines({ profile, isWholeTab }, change, name) {
  const lines = tablesOf(change).lines.get(name) ?? [];
  const method = change.isExact ? "counted" : "sampled";
  const side = (/** @type {number} */ at) => lines.map((line) => line[3][at]);
  const columns = [
    changeColumn("Change", method, profile.unit, (row) => lines[row][3]),
    figureColumn("Base", method, profile.unit, side(0)),
    figureColumn("New", method, profile.unit, side(1)),
  ];
  const size = (/** @type {number} */ row) =>
    isSure(lines[row][3]) ? Math.abs(columns[0].rank(row)) : 0;
  const rows = [...lines.keys()].sort((a, b) => size(b) - size(a));
  return smallTable(isWholeTab ? "Lines" : "Lines, under all callers", columns, rows, (row) => {
    const [place, text, inner] = lines[row];
    return sourceCell(
      place,
      text,
      inlinedLink(inner, () => update({ chosen: inner })),
    );
  });
}

/** @param {Shown} shown @param {string} name */
function neighbourTables(shown, name) {
  const { profile, stacks, tab, weights } = shown;
  const id = stacks.names.indexOf(name);
  const [now, base] = [neighbours(shown, id, weights.now), neighbours(shown, id, weights.base)];
  const sides = /** @type {const} */ ([
    ["Callers", "callers"],
    ["Callees", "callees"],
  ]);
  return sides.flatMap(([title, side]) => {
    const { change } = tab;
    const column = change
      ? changeColumn("Change", profile.isSampled ? "sampled" : "", profile.unit, (row) =>
          sampledFigure(
            change,
            { now: now[side][row], base: base[side][row] },
            side === "callers" ? name : stacks.names[row],
          ),
        )
      : figureColumn("Cost", stackMethod(profile), profile.unit, now[side], shown.total.now);
    const rows = [...stacks.names.keys()].filter((row) => now[side][row] || base[side][row]);
    rows.sort(
      (a, b) => Math.abs(column.rank(b)) - Math.abs(column.rank(a)) || now[side][b] - now[side][a],
    );
    return smallTable(title, [column], rows.slice(0, MOST_NEIGHBOURS), (row) =>
      nameCell(stacks.names[row]),
    );
  });
}

/** A link from a diff to the same function in the new run's page. @param {Shown} shown @param {string} chosen */
function drawRunLink({ profile, tab }, chosen) {
  const link = /** @type {HTMLAnchorElement} */ (byId("in-run"));
  const view = new URLSearchParams({
    event: profile.event,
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
    ? "Neither side has lines or stacks of it."
    : "It has no lines, callers or callees in this selection.";
  refill(byId("details"), isEmpty && name ? [element("p", "place", reason)] : tables);
  drawRunLink(shown, name);
}
