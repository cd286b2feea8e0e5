// The chosen function's instructions beside their source, each with its cost.

import { figureCell, headingCell, sourceCell, stackMethod } from "./cells.js";
import { costsInside } from "./costs.js";
import { isDiff, page } from "./data.js";
import { byId, element } from "./dom.js";
import { placeOf } from "./format.js";
import { refill } from "./refill.js";
import { state } from "./state.js";

const { functions, instructions, lines, files } = page.code;
/** For each instruction, the index of its function. */
const functionOf = functions.flatMap(([, count], index) => Array(count).fill(index));

let drawnFor = "";

/**
 * All of a function's own instructions, and those instructions of its inlined copies that have a cost.
 * @param {Shown} shown
 * @param {number} id
 */
function listed(shown, id) {
  const { frames } = shown.profile;
  const costs = costsInside(shown, id, (frame) => (frames[frame][4] ? frames[frame][4] - 1 : null));
  const isOwn = (
    /** @type {Data["frames"][0]} */ [, , , isInlined, instruction],
    /** @type {number} */ frame,
  ) => instruction && !isInlined && shown.stacks.functionOf[frame] === id;
  const whole = new Set(frames.filter(isOwn).map((frame) => functionOf[frame[4] - 1]));
  const indexes = [...instructions.keys()].filter(
    (at) => costs.has(at) || whole.has(functionOf[at]),
  );
  return { costs, indexes };
}

/** A row shows its source line only if the previous row has another line. @param {number} at @param {number} before @param {string} name */
function lineCell(at, before, name) {
  const line = instructions[at][2];
  if (!line || (functionOf[before] === functionOf[at] && instructions[before][2] === line))
    return element("td", "name");
  const [file, number, text, [inlined, from]] = lines[line - 1];
  const more =
    inlined && inlined !== name ? [element("span", "inner", ` in ${inlined}${from}`)] : [];
  return sourceCell(placeOf(files[file], number), text, ...more);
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
    const texts = [
      element("td", "place", address),
      element("td", "text", text),
      lineCell(at, indexes[row - 1], name),
    ];
    const isFirst = row > 0 && functionOf[indexes[row - 1]] !== functionOf[at];
    return element(
      "tr",
      isFirst ? "apart" : "",
      cell(ownOf(at)),
      cell(costs.get(at)?.beneath ?? 0),
      ...texts,
    );
  });
  refill(byId("code-headings"), [
    headingCell({ method: shown.counted ? "counted" : stackMethod(profile) }, "Cost"),
    headingCell({ method: stackMethod(profile) }, "Beneath"),
    element("th", "", "Address"),
    element("th", "text", "Instruction"),
    element("th", "", "Source"),
  ]);
  byId("instructions").replaceChildren(...rows);
  byId("code-of").textContent = name;
  byId("no-code").hidden = rows.length > 0;
  if (drawnFor === name) return;
  drawnFor = name;
  const hottest = indexes.reduce(
    (best, at, row) => (ownOf(at) > ownOf(indexes[best]) ? row : best),
    0,
  );
  byId("code").scrollTop = (rows[hottest]?.offsetTop ?? 0) - byId("code").clientHeight / 2;
}
