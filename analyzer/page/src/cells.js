// The cells and columns that all tables are made of.

import { button, element } from "./dom.js";
import { amount, change, fitted, isSure, share, signed } from "./format.js";
import { update } from "./state.js";

/** The most characters that a name may take up among other text. */
export const SHORT_NAME = 32;

/**
 * @param {string} unit
 * @param {number} value NaN is unknown
 * @param {number} [whole] what it is a share of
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
  isSure(figure) ? (figure[1] > figure[0] ? "grew" : "shrank") : "noise";

/** @param {string} unit @param {Figure} figure */
export function changeCell(unit, figure) {
  const [base, now, error] = figure;
  const text = `${base !== now && !isSure(figure) ? "~" : ""}${signed(unit, now - base)}`;
  const cell = element("td", changeClass(figure), text);
  cell.title =
    change(unit, figure) +
    (error && isFinite(error) ? `; the error is ${amount(unit, error)}` : "");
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
 * A change within its error ranks between significant growth and significant shrinkage.
 * @param {string} heading
 * @param {Column["method"]} method
 * @param {string} unit
 * @param {(row: number) => Figure} figureOf
 * @returns {Column}
 */
export function changeColumn(heading, method, unit, figureOf) {
  const rank = (/** @type {number} */ row) => {
    const figure = figureOf(row);
    const difference = figure[1] - figure[0];
    return isSure(figure) ? difference : difference / (2 * Math.abs(difference) + 2);
  };
  return { heading, method, cell: (row) => changeCell(unit, figureOf(row)), rank };
}

/** @param {Pick<Column, "method">} column @param {Node | string} content */
export function headingCell({ method }, content) {
  const cell = element("th", method, content);
  cell.title = method;
  return cell;
}

/** Whether a profile's stacks were sampled or counted. @param {Profile} profile */
export const stackMethod = ({ isSampled }) => (isSampled ? "sampled" : "counted");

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
 * A link to the function that is inlined at a line, if there is one.
 * @param {string} name
 * @param {() => void} action
 */
export function inlinedLink(name, action) {
  const link = Object.assign(button(name, action, fitted(name, SHORT_NAME)), { title: name });
  return name ? element("span", "inner", " inlines ", link) : "";
}

/** @param {string} place @param {string} text @param {(Node | string)[]} more */
export function sourceCell(place, text, ...more) {
  const cell = element("td", "name source", element("span", "place", place), " ", text, ...more);
  cell.title = `${place}\n${text}`;
  return cell;
}

/**
 * The last column holds text. A table without rows is left out.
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
