// The cells and columns that all tables are made of.

import { button, element } from "./dom.js";
import {
  amount,
  change,
  differenceOf,
  isSignificant,
  share,
  shortenedName,
  signed,
} from "./format.js";
import { update } from "./state.js";

/** The most characters that a name may take up among other text. */
export const MAX_NAME_LENGTH = 32;

/**
 * @param {string} unit
 * @param {number} value NaN is unknown
 * @param {number} [whole] if given, the cell also shows the value's share of this total
 */
export function figureCell(unit, value, whole) {
  const cell = element("td", "", element("span", "", isNaN(value) ? "?" : amount(unit, value)));
  if (whole === undefined) return cell;
  const bar = element("span", "cost", share(value, whole));
  bar.style.setProperty("--share", share(value, whole));
  cell.append(bar);
  return cell;
}

/** @param {Figure} figure */
export const changeClass = (figure) =>
  isSignificant(figure) ? (differenceOf(figure) > 0 ? "grew" : "shrank") : "noise";

/** @param {string} unit @param {Figure} figure */
export function changeCell(unit, figure) {
  const [base, current, error] = figure;
  const text = `${base !== current && !isSignificant(figure) ? "~" : ""}${signed(unit, current - base)}`;
  const cell = element("td", changeClass(figure), text);
  const errorText = error && isFinite(error) ? `; the error is ${amount(unit, error)}` : "";
  cell.title = change(unit, figure) + errorText;
  return cell;
}

/**
 * @param {string} heading
 * @param {Column["method"]} method
 * @param {string} unit
 * @param {ArrayLike<number>} values by row
 * @param {number} [whole]
 * @returns {Column}
 */
export function figureColumn(heading, method, unit, values, whole) {
  const cell = (/** @type {number} */ row) => figureCell(unit, values[row], whole);
  return { heading, method, cell, rank: (row) => values[row] || 0 };
}

/**
 * A column of changes. An insignificant change gets a sort key between -0.5 and 0.5, so it sorts
 * between the significant increases and the significant decreases.
 * @param {string} heading
 * @param {Column["method"]} method
 * @param {string} unit
 * @param {(row: number) => Figure} figureOf
 * @returns {Column}
 */
export function changeColumn(heading, method, unit, figureOf) {
  const rank = (/** @type {number} */ row) => {
    const figure = figureOf(row);
    const difference = differenceOf(figure);
    return isSignificant(figure) ? difference : difference / (2 * Math.abs(difference) + 2);
  };
  return { heading, method, cell: (row) => changeCell(unit, figureOf(row)), rank };
}

/** The columns Change, Base and New. @param {Column["method"]} method @param {string} unit @param {Figure[]} figures by row */
export function comparisonColumns(method, unit, figures) {
  const side = (/** @type {number} */ index) => figures.map((figure) => figure[index]);
  return [
    changeColumn("Change", method, unit, (row) => figures[row]),
    figureColumn("Base", method, unit, side(0)),
    figureColumn("New", method, unit, side(1)),
  ];
}

/** @param {Pick<Column, "method">} column @param {Node | string} content */
export function headingCell({ method }, content) {
  const cell = element("th", method, content);
  cell.title = method;
  return cell;
}

/** @param {Shown} shown @param {unknown} isCounted */
const methodOf = ({ profile }, isCounted) =>
  profile.isSampled && !isCounted ? "sampled" : "counted";

/** How the shown stacks were measured. @param {Shown} shown */
export const stackMethod = (shown) => methodOf(shown, shown.hasCountedStacks);

/** How the costs of lines and instructions were measured. @param {Shown} shown */
export const lineMethod = (shown) => methodOf(shown, shown.counted);

/** How the costs beneath lines and instructions were measured. @param {Shown} shown */
export const beneathMethod = (shown) => methodOf(shown, shown.wholePhases);

/** A button that shows a function's details. @param {string} name */
function nameButton(name) {
  return button(name, () => update({ chosen: name }), element("bdi", "", name));
}

/** @param {string} name */
export function nameCell(name) {
  const cell = element("td", "name", nameButton(name));
  cell.title = name;
  return cell;
}

/**
 * A link to the function that is inlined at a source line, if there is one.
 * @param {string} name
 * @param {() => void} action
 */
export function inlinedLink(name, action) {
  const link = Object.assign(button(name, action, shortenedName(name, MAX_NAME_LENGTH)), {
    title: name,
  });
  return name ? element("span", "inner", " inlines ", link) : "";
}

/** @param {string} place @param {string} text @param {(Node | string)[]} more */
export function sourceCell(place, text, ...more) {
  const cell = element("td", "name source", element("span", "place", place), " ", text, ...more);
  cell.title = `${place}\n${text}`;
  return cell;
}

/**
 * A table of figures whose last column is text. The result is empty if there are no rows.
 * @param {string} title
 * @param {Column[]} columns
 * @param {number[]} rows
 * @param {(row: number) => HTMLElement} lastCell
 */
export function smallTable(title, columns, rows, lastCell) {
  const headings = columns.map((column) => headingCell(column, column.heading));
  const head = element("thead", "", element("tr", "", ...headings, element("th", "", title)));
  const rowOf = (/** @type {number} */ row) =>
    element("tr", "", ...columns.map(({ cell }) => cell(row)), lastCell(row));
  return rows.length ? [element("table", "", head, element("tbody", "", ...rows.map(rowOf)))] : [];
}
