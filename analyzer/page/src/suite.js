// The table of benchmarks. A click on a name shows that benchmark in all the other panels.

import { isDiff, page } from "./data.js";
import { button, byId, element, inputById } from "./dom.js";
import { grouped } from "./format.js";
import { refill, showButton } from "./refill.js";
import { state, update } from "./state.js";

/** More rows would slow every redraw. The filter and the sorting reach the rest. */
const MOST_ROWS = 100;

/** The column that the rows are sorted by, or -1 for the order in which they came. */
let sorted = -1;
let isReversed = false;

/** @param {Partial<State>} choice */
const show = (choice) =>
  update({ ...choice, lines: null, time: null, zoom: [], within: [], chosen: "" });

export function setUpSuite() {
  byId("suite").hidden = !page.suite;
  byId("suite-filter").addEventListener("input", () => update({}, "none"));
  byId("whole-run").addEventListener("click", () => show({ benchmark: "" }));
}

/** @param {string} heading @param {number} column */
function headingOf(heading, column) {
  const sort = () => {
    [sorted, isReversed] = [column, sorted === column && !isReversed];
    update({}, "none");
  };
  const cell = element("th", "", button(String(column), sort, heading));
  // Names start out ascending, and figures descending.
  const isText = page.suite?.rows[0].cells[column][1] === null;
  if (column === sorted) cell.ariaSort = isText === isReversed ? "descending" : "ascending";
  return cell;
}

/** @param {Suite["rows"][0]} a @param {Suite["rows"][0]} b */
function compareRows(a, b) {
  const [[text, rank], [otherText, otherRank]] = [a.cells[sorted], b.cells[sorted]];
  const order = rank === null ? text.localeCompare(otherText) : (otherRank ?? 0) - rank;
  return isReversed ? -order : order;
}

/** @param {Suite["rows"][0]} row @param {Profile} profile */
function rowOf({ name, event, cells: [[label], ...figures] }, profile) {
  const choice = { benchmark: name, event };
  const choose = button(`${event} ${name}`, () => show(choice), element("bdi", "", label));
  const cells = figures.map(([text, , className, link]) => {
    if (!link) return element("td", className, text);
    const href = `${link}#${new URLSearchParams(choice)}`;
    return element("td", className, Object.assign(element("a", "", text), { href }));
  });
  const isChosen = name === profile.benchmark && event === profile.event;
  return element("tr", isChosen ? "chosen" : "", element("td", "text", choose), ...cells);
}

/** @param {Shown} shown */
export function drawSuite({ profile }) {
  if (!page.suite) return;
  const wanted = inputById("suite-filter").value.toLowerCase();
  const all = page.suite.rows.filter(({ event }) => isDiff || event === profile.event);
  const rows = all.filter(({ name }) => name.toLowerCase().includes(wanted));
  if (sorted >= 0) rows.sort(compareRows);
  const listed = rows.slice(0, MOST_ROWS).map((row) => rowOf(row, profile));
  refill(byId("suite-headings"), page.suite.headings.map(headingOf));
  refill(byId("benchmarks"), listed);

  const isMissing = state.benchmark !== profile.benchmark;
  const notes = [
    listed.length < all.length && `${listed.length} of ${grouped(all.length)} are listed`,
    isMissing &&
      `this page has no graph of ${state.benchmark}; "report --phase" makes one of a run`,
  ];
  byId("suite-note").textContent = notes.filter(Boolean).join("; ");
  showButton(byId("whole-run"), Boolean(state.benchmark), byId("suite-filter"));
}
