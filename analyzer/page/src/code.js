// The chosen function's instructions beside their source, each with its cost.

import { beneathMethod, figureCell, headingCell, lineMethod, sourceCell } from "./cells.js";
import { costsByKey } from "./costs.js";
import { isDiff, page } from "./data.js";
import { byId, element } from "./dom.js";
import { fileAndLine } from "./format.js";
import { refill } from "./refill.js";
import { state } from "./state.js";

const { functions, instructions, lines, files } = page.code;
/** For each instruction, the index of its function. */
const functionOf = functions.flatMap(([, count], index) => Array(count).fill(index));

/** The function that was last listed. A redraw of the same function must not scroll. */
let drawnFor = "";

/**
 * The instructions to list for function `id`: its whole body, and the instructions of its inlined
 * copies that have a cost.
 * @param {Shown} shown
 * @param {number} id
 */
function listed(shown, id) {
  const { frames } = shown.profile;
  const costs = costsByKey(shown, id, (frame) => frames[frame].instruction);
  const bodies = new Set();
  frames.forEach(({ isInlined, instruction }, frame) => {
    const isOwn = !isInlined && shown.stacks.functionOf[frame] === id;
    if (isOwn && instruction !== null) bodies.add(functionOf[instruction]);
  });
  const isListed = (/** @type {number} */ at) => costs.has(at) || bodies.has(functionOf[at]);
  return { costs, indexes: [...instructions.keys()].filter(isListed) };
}

/** The source line of instruction `at`, left blank if the previous row has the same. @param {number} at @param {number} previous @param {string} name */
function sourceLineCell(at, previous, name) {
  const line = instructions[at][2];
  if (!line || (functionOf[previous] === functionOf[at] && instructions[previous][2] === line))
    return element("td", "name");
  const [file, number, text, [inlined, callSite]] = lines[line - 1];
  const more =
    inlined && inlined !== name ? [element("span", "inner", ` in ${inlined}${callSite}`)] : [];
  return sourceCell(fileAndLine(files[file], number), text, ...more);
}

/** @param {Shown} shown @param {string} name */
export function drawCode(shown, name) {
  const isShown = state.code && !isDiff;
  document.body.classList.toggle("annotated", isShown);
  byId("annotate").ariaPressed = String(isShown);
  if (!isShown) return void (drawnFor = "");

  const { profile, whole } = shown;
  const { costs, indexes } = listed(shown, shown.stacks.names.indexOf(name));
  const cell = (/** @type {number} */ cost) =>
    cost ? figureCell(profile.unit, cost, whole) : element("td", "");
  const ownOf = (/** @type {number} */ at) =>
    (costs.get(at)?.own ?? 0) + (costs.get(at)?.inlined ?? 0);
  const rows = indexes.map((at, row) => {
    const [offset, text] = instructions[at];
    const address = (BigInt(`0x${functions[functionOf[at]][0]}`) + BigInt(offset)).toString(16);
    const startsFunction = row > 0 && functionOf[indexes[row - 1]] !== functionOf[at];
    const cells = [
      cell(ownOf(at)),
      cell(costs.get(at)?.beneath ?? 0),
      element("td", "place", address),
      element("td", "text", text),
      sourceLineCell(at, indexes[row - 1], name),
    ];
    return element("tr", startsFunction ? "apart" : "", ...cells);
  });
  refill(byId("code-headings"), [
    headingCell({ method: lineMethod(shown) }, "Cost"),
    headingCell({ method: beneathMethod(shown) }, "Beneath"),
    element("th", "", "Address"),
    element("th", "text", "Instruction"),
    element("th", "", "Source"),
  ]);
  byId("instructions").replaceChildren(...rows);
  byId("code-of").textContent = name;
  byId("no-code").hidden = rows.length > 0;
  if (drawnFor === name) return;
  drawnFor = name;
  const highestCost = indexes.reduce((most, at) => Math.max(most, ownOf(at)), 0);
  const hottest = indexes.findIndex((at) => ownOf(at) === highestCost);
  byId("code").scrollTop = (rows[hottest]?.offsetTop ?? 0) - byId("code").clientHeight / 2;
}
