// The columns of the main table: for a run's functions, for its categories, or for a diff.

import { changeColumn, figureColumn, stackMethod } from "./cells.js";
import { lookupsOf, sampledFigure } from "./changes.js";
import {
  categoryCosts,
  countedTotals,
  entryCounts,
  leafCosts,
  leavesOf,
  totalCosts,
  waitingCosts,
} from "./costs.js";
import { element } from "./dom.js";
import { isSignificant, perUnit } from "./format.js";
import { state } from "./state.js";

/** The indexes of a function's three figures in a diff. `costs.js` defines the costs. */
const [OWN, SELF, TOTAL] = [0, 1, 2];

/** @typedef {{ names: string[], columns: Column[], hasRow: (row: number) => boolean }} Table */

/** @param {Shown} shown @returns {Table} */
export function functionTable(shown) {
  const { profile, stacks, whole } = shown;
  const { self, own } = leafCosts(shown, leavesOf(shown));
  // Own cost needs the function that code was inlined into, which a filter can drop.
  const hasOwn = !state.keep && !state.remove;
  const ofStacks = shown.wholePhases
    ? countedTotals(shown, shown.wholePhases)
    : totalCosts(shown, shown.weights.current);
  // A sampled total can be below the exact counts that it includes, or above their sum.
  const total = ofStacks.map((cost, id) =>
    Math.min(Math.max(cost, hasOwn ? own[id] : 0, self[id]), whole),
  );
  const method = shown.counted ? "counted" : stackMethod(shown);
  const entries = entryCounts(shown);
  const waiting = hasOwn ? waitingCosts(shown) : null;
  const work = waiting && own.map((cost, id) => cost - waiting[id]);
  const columns = [
    ...(hasOwn ? [figureColumn("Own", method, profile.unit, own, whole)] : []),
    ...(hasOwn && shown.tab.units ? [unitColumn(method, own, shown.tab.units)] : []),
    figureColumn("Self", method, profile.unit, self, whole),
    figureColumn("Total", stackMethod(shown), profile.unit, total, whole),
    ...(work ? [figureColumn("Own work", method, profile.unit, work, whole)] : []),
    ...(waiting ? [figureColumn("Waiting", method, profile.unit, waiting, whole)] : []),
    ...(entries ? [figureColumn("Entries", "counted", "", entries)] : []),
  ];
  return { names: stacks.names, columns, hasRow: (id) => total[id] > 0 };
}

/** @param {Column["method"]} method @param {Float64Array} own @param {[number, string]} units @returns {Column} */
function unitColumn(method, own, [count, unit]) {
  const cell = (/** @type {number} */ row) => element("td", "", perUnit(own[row] / count));
  return { heading: `Own per ${unit}`, method, cell, rank: (row) => own[row] };
}

/** @param {Shown} shown @returns {Table} */
export function categoryTable(shown) {
  const { profile, whole } = shown;
  const { own, nearest, total } = categoryCosts(shown);
  const method = stackMethod(shown);
  const columns = [
    figureColumn("Own", shown.counted ? "counted" : method, profile.unit, own, whole),
    figureColumn("Nearest", method, profile.unit, nearest, shown.total.current),
    figureColumn("Total", method, profile.unit, total, shown.total.current),
  ];
  return { names: [...profile.categories, "[other]"], columns, hasRow: () => true };
}

/** @param {Shown} shown @param {TabChange} change @returns {Table} */
export function changeTable(shown, change) {
  const { profile, stacks } = shown;
  const { unit } = profile;
  const figures = (shown.isWholeTab ? comparedFigures : selectedFigures)(shown, change);
  const method = profile.isSampled ? "sampled" : "";
  const leafMethod = shown.isWholeTab && change.isExact ? "counted" : method;
  /** @param {number} cost @returns {(id: number) => Figure} */
  const figure = (cost) => (id) => figures[id]?.[cost] ?? [0, 0, 0];
  const [base, current] = change.floors.map((floor, side) => {
    // A baseline omits functions below its floor, so a missing cost is unknown (NaN), not zero.
    const missing = shown.isWholeTab && floor ? NaN : 0;
    return figures.map((_, id) => figure(TOTAL)(id)[side] || missing);
  });
  /** @param {string} heading @param {Column["method"]} how @param {number} cost @returns {Column} */
  const changes = (heading, how, cost) => {
    const column = changeColumn(heading, how, unit, figure(cost));
    const isKnown = (/** @type {number} */ id) =>
      !isNaN(base[id] + current[id]) || isSignificant(figure(cost)(id));
    const unknown = () =>
      Object.assign(element("td", "noise", "?"), { title: "too small for the baseline to keep" });
    return {
      ...column,
      cell: (id) => (isKnown(id) ? column.cell(id) : unknown()),
      rank: (id) => (isKnown(id) ? column.rank(id) : -Number.MIN_VALUE),
    };
  };
  const columns = [
    // A diff's stacks do not mark inlined frames, so a selection's own costs cannot be computed.
    ...(shown.isWholeTab ? [changes("Own change", leafMethod, OWN)] : []),
    changes("Self change", leafMethod, SELF),
    changes("Total change", method, TOTAL),
    figureColumn("Base total", method, unit, base),
    figureColumn("New total", method, unit, current),
  ];
  return { names: stacks.names, columns, hasRow: (id) => Boolean(figures[id]) };
}

/** Each function's figures as the analyzer compared them. In a graph without stacks, a zoom selects one function. @param {Shown} shown @param {TabChange} change */
function comparedFigures({ stacks, zoom, within }, change) {
  const { functions } = lookupsOf(change);
  const only = zoom[0] ?? within[0];
  return stacks.names.map((name) => (only && name !== only ? undefined : functions.get(name)));
}

/** Each function's figures in the selected stacks. @param {Shown} shown @param {TabChange} change */
function selectedFigures(shown, change) {
  const { names, paths } = shown.stacks;
  const [current, base] = [shown.weights.current, shown.weights.base].map((weights) => ({
    ...leafCosts(shown, { paths, weights }),
    total: totalCosts(shown, weights),
  }));
  const costs = /** @type {const} */ (["own", "self", "total"]);
  return names.map((name, id) => {
    if (!current.total[id] && !base.total[id]) return undefined;
    const weights = costs.map((cost) => ({ current: current[cost][id], base: base[cost][id] }));
    return weights.map((weight) => sampledFigure(change, weight, name));
  });
}
