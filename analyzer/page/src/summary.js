// The top of a diff: the verdict, the largest causes, the guest's figures and what was compared.

import {
  changeCell,
  changeClass,
  changeColumn,
  figureColumn,
  inlinedLink,
  SHORT_NAME,
  smallTable,
  sourceCell,
} from "./cells.js";
import { tablesOf } from "./changes.js";
import { page } from "./data.js";
import { button, byId, element } from "./dom.js";
import { fitted, isSure, relative, signed } from "./format.js";
import { refill } from "./refill.js";
import { update } from "./state.js";

const LINES_OF_A_CAUSE = 3;
const FRAMES_OF_A_PATH = 6;

export function setUpSummary() {
  if (!page.summary) return;
  const { verdict, hasFailed, limits, compared, metrics } = page.summary;
  byId("verdict").textContent = verdict;
  byId("verdict").className = hasFailed ? "grew" : "";
  byId("limits").append(
    ...limits.map(([text, isBroken]) =>
      element("li", isBroken ? "grew" : "", `${isBroken ? "✗" : "✓"} ${text}`),
    ),
  );
  byId("compared").append(...compared.map(comparedRow));
  const side = (/** @type {number} */ at) => metrics.map(([, figure]) => figure[at]);
  const columns = [
    changeColumn("Change", "", "", (row) => metrics[row][1]),
    figureColumn("Base", "", "", side(0)),
    figureColumn("New", "", "", side(1)),
  ];
  const name = (/** @type {number} */ row) => element("td", "name", metrics[row][0]);
  byId("metrics").append(...smallTable("The guest's figures", columns, [...metrics.keys()], name));
}

/** A text that both sides share, or that only one side has, is shown once. @param {Summary["compared"][0]} row */
function comparedRow([subject, base, now]) {
  const single = base === now ? base : !base ? `new: ${now}` : !now ? `base: ${base}` : "";
  const cells = (single ? [single] : [base, now]).map((text) => element("td", "", text));
  if (single) cells[0].setAttribute("colspan", "2");
  return element("tr", "", element("th", "", subject), ...cells);
}

/** @param {string} name */
function showFunction(name) {
  update({ chosen: name, zoom: [], within: [] });
  byId("details").closest("section")?.focus();
}

/** The end of a call path. The tooltip has the whole path. @param {string[]} path */
function pathLine(path) {
  const names = path.slice(-FRAMES_OF_A_PATH).map((name) => fitted(name, SHORT_NAME));
  const line = element(
    "small",
    "path",
    (path.length > names.length ? "… → " : "") + names.join(" → "),
  );
  line.title = path.join("\n");
  return line;
}

/** @param {string} unit @param {TabChange} change @param {TabChange["causes"][0]} cause */
function causeItem(unit, change, { name, callers }) {
  const { functions, lines } = tablesOf(change);
  const own = functions.get(name)?.[0] ?? change.total;
  const figure = element(
    "b",
    changeClass(own),
    `${signed(unit, own[1] - own[0])} (${relative(own)})`,
  );
  const growth = (/** @type {ChangedLine} */ [, , , [base, now]]) =>
    Math.sign(own[1] - own[0]) * (now - base);
  const moved = (lines.get(name) ?? [])
    .filter((line) => isSure(line[3]))
    .sort((a, b) => growth(b) - growth(a));
  const rows = moved.slice(0, LINES_OF_A_CAUSE).map(([place, text, inner, figure]) => {
    const link = inlinedLink(inner, () => showFunction(inner));
    return element("tr", "", changeCell(unit, figure), sourceCell(place, text, link));
  });
  return element(
    "li",
    "",
    figure,
    " ",
    button(name, () => showFunction(name), element("code", "", name)),
    callers.length ? pathLine([...callers, name]) : "",
    element("table", "", ...rows),
  );
}

/** @param {Shown} shown */
export function drawSummary({ profile, tab: { name, change } }) {
  if (!change) return;
  const causes = change.causes.map((cause) => causeItem(profile.unit, change, cause));
  const none = "No function changed by more than the error of its measurement.";
  byId("causes-of").textContent =
    `own ${profile.unit} in the ${name}, ${change.isExact ? "counted" : profile.isSampled ? "sampled" : "as given"}`;
  refill(byId("causes"), causes.length ? causes : [element("p", "", none)]);
}
