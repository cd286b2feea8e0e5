// The table of functions.

import { isDiff } from "./data.js";
import { button, byId, element } from "./dom.js";
import { grouped, share, signed } from "./format.js";
import { refill, showButton } from "./refill.js";
import { isNarrowed } from "./selection.js";
import { state, update } from "./state.js";

const ROWS_AT_FIRST = 60;
let rowLimit = ROWS_AT_FIRST;

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {ArrayLike<number>} values by function; NaN is unknown
 * @property {number} [whole] what the values are a share of
 */

/**
 * Each function's costs. A stack adds to a function's total once, even if the function recurses.
 * @param {Profile} profile
 * @param {Stacks} stacks
 * @param {Float64Array} weights
 */
function functionCosts(profile, { names, functionOf, paths }, weights) {
  const [self, own, total] = [0, 0, 0].map(() => new Float64Array(names.length));
  const countedFor = new Int32Array(names.length).fill(-1);
  weights.forEach((weight, stack) => {
    if (!weight) return;
    const path = paths[stack];
    self[functionOf[path[path.length - 1]]] += weight;
    own[functionOf[path.findLast((frame) => !profile.frames[frame][3]) ?? path[0]]] += weight;
    for (let depth = profile.groupDepth; depth < path.length; depth++) {
      const id = functionOf[path[depth]];
      if (countedFor[id] !== stack) total[id] += weight;
      countedFor[id] = stack;
    }
  });
  return { self, own, total };
}

/** @param {Shown} shown */
function tableOf({ profile, stacks, weights, total, tab }) {
  const [now, base] = [weights.now, weights.base].map((side) =>
    functionCosts(profile, stacks, side),
  );
  // Shortened names can coincide, so the figures of functions with one name are added up.
  /** @type {Map<string, number[]>} */
  const figures = new Map();
  for (const [name, values] of tab.extra) {
    figures.set(
      name,
      values.map((value, column) => (value ?? NaN) + (figures.get(name)?.[column] ?? 0)),
    );
  }
  /** @type {Column[]} */
  const extra = (isNarrowed() ? [] : tab.extraHeadings).map((heading, column) => ({
    heading,
    values: stacks.names.map((name) => figures.get(name)?.[column] ?? 0),
  }));
  /** @type {Column[]} */
  const columns = isDiff
    ? [
        ...extra,
        { heading: "Self change", values: now.self.map((cost, id) => cost - base.self[id]) },
        { heading: "Total change", values: now.total.map((cost, id) => cost - base.total[id]) },
        { heading: "Base total", values: base.total },
        { heading: "New total", values: now.total },
      ]
    : [
        // Own cost needs the function that code was inlined into, which a filter can drop.
        ...(state.keep || state.remove
          ? []
          : [{ heading: "Own", values: now.own, whole: total.now }]),
        { heading: "Self", values: now.self, whole: total.now },
        { heading: "Total", values: now.total, whole: total.now },
        ...extra,
      ];
  const ids = [...stacks.names.keys()].filter((id) => columns.some(({ values }) => values[id]));
  return { columns, ids };
}

/**
 * Fills the table.
 * @param {Shown} shown
 * @returns {string} the function whose details to show: the chosen one if this event
 *   has it, or else the first
 */
export function drawFunctions(shown) {
  const { names } = shown.stacks;
  const { columns, ids } = tableOf(shown);
  const listed = ids.filter((id) => shown.matches?.functions[id] ?? true);
  const sorted = columns.find(({ heading }) => heading === state.sort) ?? columns[0];
  const sortedBy = state.sort === "Function" ? state.sort : sorted.heading;
  if (sortedBy !== "Function") {
    listed.sort((a, b) => Math.abs(sorted.values[b] || 0) - Math.abs(sorted.values[a] || 0));
  }
  // Names start out ascending, and figures descending.
  if (state.ascending !== (sortedBy === "Function")) listed.reverse();
  const chosen = names.includes(state.chosen) ? state.chosen : (names[listed[0]] ?? "");

  const headings = [...columns.map(({ heading }) => heading), "Function"].map((sort) => {
    const ascending = sort === sortedBy ? !state.ascending : sort === "Function";
    const cell = element(
      "th",
      "",
      button(sort, () => update({ sort, ascending }), sort),
    );
    if (sort === sortedBy) cell.ariaSort = state.ascending ? "ascending" : "descending";
    return cell;
  });
  refill(byId("headings"), headings);

  const rows = listed.slice(0, rowLimit).map((id) => {
    const cells = columns.map((column) => figureCell(column, column.values[id]));
    return element("tr", names[id] === chosen ? "chosen" : "", ...cells, nameCell(names[id]));
  });
  refill(byId("functions"), rows);
  const more = byId("more");
  const lastName = byId("functions").lastElementChild?.querySelector("button");
  showButton(more, listed.length > rowLimit, lastName ?? more.closest("section"));
  more.textContent = `Show more of the ${grouped(listed.length)} functions`;
  more.onclick = () => {
    const firstNew = rowLimit;
    rowLimit *= 4;
    drawFunctions(shown);
    // The button has moved out of sight or is gone, so the keyboard goes on from the new rows.
    byId("functions").children[firstNew].querySelector("button")?.focus();
  };
  return chosen;
}

/** @param {Omit<Column, "values">} column @param {number} value */
export function figureCell({ heading, whole }, value) {
  if (heading.endsWith("change")) {
    return element("td", value > 0 ? "grew" : value < 0 ? "shrank" : "", signed(value));
  }
  const cell = element("td", "", element("span", "", isNaN(value) ? "?" : grouped(value)));
  if (whole === undefined) return cell;
  const bar = element("span", "cost", share(value, whole));
  bar.style.setProperty("--share", share(value, whole));
  cell.append(bar);
  return cell;
}

/** @param {string} name */
export function nameCell(name) {
  const cell = element(
    "td",
    "name",
    button(name, () => update({ chosen: name }), element("bdi", "", name)),
  );
  cell.title = name;
  return cell;
}
