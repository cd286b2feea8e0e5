// Draws the sortable table of costs, by function or by `--category` (a named group of functions).

import { headingCell, nameCell } from "./cells.js";
import { categoryTable, changeTable, functionTable } from "./columns.js";
import { button, byId, element, lastResultCache } from "./dom.js";
import { grouped } from "./format.js";
import { refill, showButton } from "./refill.js";
import { state, update } from "./state.js";

const INITIAL_ROW_LIMIT = 60;
let rowLimit = INITIAL_ROW_LIMIT;

const cachedTable = lastResultCache();

/**
 * The rows in the order that the user chose, and the heading that they are sorted by.
 * @param {import("./columns.js").Table} table
 * @param {Uint8Array | undefined} matches
 * @param {string} lastHeading
 */
function sortedRows({ names, columns, hasRow }, matches, lastHeading) {
  const rows = [...names.keys()].filter((row) => hasRow(row) && (matches?.[row] ?? true));
  const column = columns.find(({ heading }) => heading === state.sort) ?? columns[0];
  const direction = state.ascending ? 1 : -1;
  if (state.sort === lastHeading) {
    rows.sort((a, b) => (names[a] < names[b] ? -direction : direction));
    return { rows, sortedBy: lastHeading };
  }
  const ranks = Float64Array.from(names, (_, row) => column.rank(row));
  return { rows: rows.sort((a, b) => direction * (ranks[a] - ranks[b])), sortedBy: column.heading };
}

/**
 * Fills the table.
 * @param {Shown} shown
 * @returns {string} the function whose details to show: the one that the user chose if the
 *   profile on display has it, or else the first
 */
export function drawFunctions(shown) {
  const { stacks, tab, profile } = shown;
  const functions = cachedTable([shown.weights], () =>
    tab.change ? changeTable(shown, tab.change) : functionTable(shown),
  );
  const listed = sortedRows(functions, shown.matches?.functions, "Function");
  const chosen = stacks.names.includes(state.chosen)
    ? state.chosen
    : (stacks.names[listed.rows[0]] ?? "");

  const isOfCategories = state.categories && profile.categories.length > 0;
  const table = isOfCategories ? categoryTable(shown) : functions;
  const lastHeading = isOfCategories ? "Category" : "Function";
  const { rows, sortedBy } = isOfCategories ? sortedRows(table, undefined, lastHeading) : listed;
  const { names, columns } = table;
  const nameColumn = { heading: lastHeading, method: /** @type {const} */ ("") };
  const headings = [...columns, nameColumn].map((column) => {
    const sort = column.heading;
    // Names start out ascending, and figures descending.
    const ascending = sort === sortedBy ? !state.ascending : sort === lastHeading;
    const sortButton = button(sort, () => update({ sort, ascending }), sort);
    const cell = headingCell(column, sortButton);
    if (sort === sortedBy) cell.ariaSort = state.ascending ? "ascending" : "descending";
    return cell;
  });
  refill(byId("headings"), headings);

  const rowOf = (/** @type {number} */ row) => {
    const cells = columns.map(({ cell }) => cell(row));
    cells[columns.findIndex(({ heading }) => heading === sortedBy)]?.classList.add("sorted");
    const name = isOfCategories ? element("td", "name", names[row]) : nameCell(names[row]);
    return element("tr", !isOfCategories && names[row] === chosen ? "chosen" : "", ...cells, name);
  };
  refill(byId("functions"), rows.slice(0, rowLimit).map(rowOf));
  const more = byId("more");
  const lastName = byId("functions").lastElementChild?.querySelector("button");
  showButton(more, rows.length > rowLimit, lastName ?? more.closest("section"));
  more.textContent = `Show more of the ${grouped(rows.length)} functions`;
  more.onclick = () => {
    const firstNew = rowLimit;
    rowLimit *= 4;
    drawFunctions(shown);
    // The button has moved out of sight or is gone, so the focus moves to the new rows.
    byId("functions").children[firstNew].querySelector("button")?.focus();
  };
  return chosen;
}
