// The top of a diff: the verdict, the causes (the functions whose own cost changed most), the
// metrics that the guest reported, and what was compared.

import {
  MAX_NAME_LENGTH,
  changeCell,
  changeClass,
  comparisonColumns,
  inlinedLink,
  smallTable,
  sourceCell,
} from "./cells.js";
import { lookupsOf } from "./changes.js";
import { page } from "./data.js";
import { button, byId, element } from "./dom.js";
import { differenceOf, isSignificant, relative, shortenedName, signed } from "./format.js";
import { refill } from "./refill.js";
import { update } from "./state.js";

const SOURCE_LINES_PER_CAUSE = 3;
const FRAMES_PER_PATH = 6;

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
  const figures = metrics.map(([, figure]) => figure);
  const columns = comparisonColumns("", "", figures);
  const name = (/** @type {number} */ row) => element("td", "name", metrics[row][0]);
  byId("metrics").append(...smallTable("The guest's figures", columns, [...metrics.keys()], name));
}

/** A text that both sides share, or that only one side has, is shown once. @param {Summary["compared"][0]} row */
function comparedRow([subject, base, current]) {
  const single =
    base === current ? base : !base ? `new: ${current}` : !current ? `base: ${base}` : "";
  const cells = (single ? [single] : [base, current]).map((text) => element("td", "", text));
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
  const names = path.slice(-FRAMES_PER_PATH).map((name) => shortenedName(name, MAX_NAME_LENGTH));
  const ellipsis = path.length > names.length ? "… → " : "";
  const line = element("small", "path", ellipsis + names.join(" → "));
  line.title = path.join("\n");
  return line;
}

/** @param {string} unit @param {TabChange} change @param {TabChange["causes"][0]} cause */
function causeItem(unit, change, { name, callers }) {
  const { functions, lines } = lookupsOf(change);
  const own = functions.get(name)?.[0] ?? change.total;
  const text = `${signed(unit, differenceOf(own))} (${relative(own)})`;
  // The source lines that changed most in the same direction as the function come first.
  const contribution = (/** @type {ChangedLine} */ [, , , figure]) =>
    Math.sign(differenceOf(own)) * differenceOf(figure);
  const changed = (lines.get(name) ?? [])
    .filter((line) => isSignificant(line[3]))
    .sort((a, b) => contribution(b) - contribution(a));
  const rows = changed.slice(0, SOURCE_LINES_PER_CAUSE).map(([place, source, inlined, figure]) => {
    const link = inlinedLink(inlined, () => showFunction(inlined));
    return element("tr", "", changeCell(unit, figure), sourceCell(place, source, link));
  });
  return element(
    "li",
    "",
    element("b", changeClass(own), text),
    " ",
    button(name, () => showFunction(name), element("code", "", name)),
    callers.length ? pathLine([...callers, name]) : "",
    element("table", "", ...rows),
  );
}

/** @param {TabChange["reasons"][0]} reason */
function reasonItem([name, text, path]) {
  return element(
    "li",
    "",
    button(name, () => showFunction(name), text),
    path.length > 1 ? pathLine(path) : "",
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
  refill(byId("reasons"), change.reasons.map(reasonItem));
}
