// The flame graph, root at the top. Only the visible rows are painted.

import { callerTrend, frameChange, trendOf } from "./changes.js";
import { LABEL_COLOUR, MATCH_COLOUR, changeColour, frameColour } from "./colours.js";
import { isDiff } from "./data.js";
import { blankCanvas, byId, element } from "./dom.js";
import { amount, change, share, shortenedName } from "./format.js";
import { state, update } from "./state.js";
import { Tree } from "./tree.js";

// Both sizes are in CSS pixels.
const ROW_HEIGHT = 17;
const MIN_BOX_WIDTH = 0.4;
const HINT = `Click a frame to zoom.${isDiff ? "" : " Inlined frames are paler, in italics."}`;

/** @typedef {{ box: Box, x: number, width: number }} Placed */
/**
 * @typedef {object} Graph
 * @property {Shown} shown
 * @property {Tree} tree
 * @property {Placed[][]} rows
 * @property {Box} zoomed the frame that fills the width
 * @property {Box} cursor the frame that the keyboard is on
 */
/** @type {Graph | undefined} */
let graph;

export function setUpFlame() {
  const [frame, canvas] = [byId("flame-frame"), byId("flame")];
  const boxUnder = (/** @type {MouseEvent} */ { offsetX, offsetY }) => {
    const row = graph?.rows[Math.floor((offsetY + frame.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
  };
  canvas.addEventListener("mousemove", (event) => describeBox(boxUnder(event)));
  canvas.addEventListener("mouseleave", describeCursor);
  canvas.addEventListener("click", (event) => zoomTo(boxUnder(event)));
  frame.addEventListener("keydown", walkWithKeys);
  for (const name of ["scroll", "focus", "blur"]) frame.addEventListener(name, paintFlame);
}

/** @param {Box | undefined} box */
function zoomTo(box) {
  if (!graph || !box) return;
  const zoom = graph.tree.path(box);
  update({ zoom, chosen: box.depth > graph.shown.profile.groupDepth ? graph.tree.name(box) : "" });
}

/** @param {KeyboardEvent} event */
function walkWithKeys(event) {
  if (!graph) return;
  const { tree, cursor, rows } = graph;
  const row = rows[cursor.depth].map(({ box }) => box);
  const below = (rows[cursor.depth + 1] ?? []).map(({ box }) => box);
  /** @type {Record<string, Box | null | undefined>} */
  const moves = {
    ArrowUp: cursor.parent,
    ArrowDown: below
      .filter((box) => box.parent === cursor)
      .sort((a, b) => tree.width(b) - tree.width(a))[0],
    ArrowLeft: row[row.indexOf(cursor) - 1],
    ArrowRight: row[row.indexOf(cursor) + 1],
  };
  if (event.key === "Enter") zoomTo(cursor);
  if (!Object.hasOwn(moves, event.key) || event.altKey) return;
  event.preventDefault();
  graph.cursor = moves[event.key] ?? cursor;
  const [frame, top] = [byId("flame-frame"), graph.cursor.depth * ROW_HEIGHT];
  frame.scrollTop = Math.min(Math.max(frame.scrollTop, top + ROW_HEIGHT - frame.clientHeight), top);
  describeBox(graph.cursor);
  paintFlame();
}

/** @param {Shown} shown */
export function drawFlame(shown) {
  const frame = byId("flame-frame");
  const tree = new Tree(shown, state.inverted, state.baseWidths && isDiff);
  const zoomed = tree.find(shown.zoom);
  const rows = placeBoxes(tree, zoomed, frame.clientWidth);
  const previous = graph;
  const isSameZoom =
    previous &&
    JSON.stringify(previous.tree.path(previous.zoomed)) === JSON.stringify(tree.path(zoomed));
  const cursor = isSameZoom ? placedBox(tree, rows, previous.tree.path(previous.cursor)) : zoomed;
  graph = { shown, tree, rows, zoomed, cursor };
  byId("flame-rows").style.height = `${rows.length * ROW_HEIGHT}px`;
  if (!isSameZoom) frame.scrollTop = (zoomed.depth - 3) * ROW_HEIGHT;
  byId("empty").textContent = tree.width(tree.root) ? "" : whyEmpty(shown);
  describeCursor();
  paintFlame();
}

/** @param {Shown} shown */
function whyEmpty({ profile, total, hasCountedStacks }) {
  if (hasCountedStacks) return "Nothing ran here.";
  if (!profile.samples.weight.length) {
    const samples = profile.event ? `samples of ${profile.event}` : "samples";
    return isDiff ? `Neither run has ${samples}.` : `This run has no ${samples}.`;
  }
  if (total.base && !state.baseWidths)
    return "Only the base has samples here. Turn on “Base's widths” to show them.";
  return total.current ? "The base has no samples here." : "No sample fell here.";
}

/**
 * The frame at the end of a path of names, or its nearest caller that is drawn.
 * @param {Tree} tree
 * @param {Placed[][]} rows
 * @param {string[]} path
 */
function placedBox(tree, rows, path) {
  let found = tree.root;
  for (const name of path) {
    const row = rows[found.depth + 1] ?? [];
    const child = row.find(({ box }) => box.parent === found && tree.name(box) === name);
    if (!child) break;
    found = child.box;
  }
  return found;
}

/** @param {Tree} tree @param {Box} zoomed @param {number} fullWidth */
function placeBoxes(tree, zoomed, fullWidth) {
  /** @type {Placed[][]} */
  const rows = [];
  for (let box = /** @type {Box | null} */ (zoomed); box; box = box.parent) {
    rows.unshift([{ box, x: 0, width: fullWidth }]);
  }
  const scale = fullWidth / tree.width(zoomed);
  const place = (/** @type {Box} */ box) => ({
    box,
    x: (tree.offsets[box.from] - tree.offsets[zoomed.from]) * scale,
    width: tree.width(box) * scale,
  });
  for (;;) {
    const children = rows[rows.length - 1].flatMap(({ box }) => tree.children(box));
    const row = children.map(place).filter(({ width }) => width >= MIN_BOX_WIDTH);
    if (!row.length) return rows;
    rows.push(row);
  }
}

function paintFlame() {
  if (!graph) return;
  const { shown, tree, rows, cursor } = graph;
  const { profile } = shown;
  const frame = byId("flame-frame");
  const { clientWidth, clientHeight, scrollTop } = frame;
  const pen = blankCanvas(byId("flame"), clientWidth, clientHeight);
  const [upright, characterWidth] = [pen.font, pen.measureText("m").width];
  const first = Math.floor(scrollTop / ROW_HEIGHT);
  for (const { box, x, width } of rows.slice(first, first + clientHeight / ROW_HEIGHT + 2).flat()) {
    const [name, y] = [tree.name(box), box.depth * ROW_HEIGHT - scrollTop];
    if (shown.matches?.functions[shown.stacks.functionOf[box.frame]]) pen.fillStyle = MATCH_COLOUR;
    else if (shown.tab.change) pen.fillStyle = changeColour(trend(shown.tab.change, tree, box));
    else
      pen.fillStyle = frameColour(profile, name, box.depth > profile.groupDepth ? box.frame : -1);
    pen.fillRect(x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1);
    pen.fillStyle = pen.strokeStyle = LABEL_COLOUR;
    if (box === cursor && frame.matches(":focus-visible")) {
      pen.lineWidth = 2;
      pen.strokeRect(x + 1, y + 1, width - 3, ROW_HEIGHT - 3);
    }
    if (width < 4 * characterWidth) continue;
    pen.font = profile.frames[box.frame]?.isInlined ? `italic ${upright}` : upright;
    pen.fillText(
      shortenedName(name, Math.floor((width - 6) / characterWidth)),
      x + 3,
      y + ROW_HEIGHT / 2,
    );
  }
}

/** @param {TabChange} change @param {Tree} tree @param {Box} box */
function trend(change, tree, box) {
  if (!box.parent) return 0;
  const { shown } = frameChange(change, tree.weight(box), tree.name(box));
  return (shown ? trendOf(shown) : 0) || (state.inverted ? 0 : callerTrend(change, tree.path(box)));
}

/** A frame's weight, or in a diff its change, as text. @param {Graph} graph @param {Box} box */
function figureOf({ shown: { profile, tab, hasCountedStacks }, tree }, box) {
  const [weight, { unit }] = [tree.weight(box), profile];
  const isCounted = hasCountedStacks || (tab.change?.isFlat && tab.change.isExact);
  const prefix = profile.isSampled && !isCounted ? "≈ " : "";
  if (!tab.change)
    return `${prefix}${amount(unit, weight.current)} (${share(weight.current, tree.weight(tree.root).current)})`;
  const { sampled, counted } = frameChange(tab.change, weight, box.parent ? tree.name(box) : "");
  const text = prefix + change(unit, sampled);
  if (!counted || counted === sampled) return text;
  return `${text}; counted in all its calls, ${change(unit, counted)}`;
}

/** Describes the frame that the keyboard is on. For the root, shows the hint instead. */
function describeCursor() {
  describeBox(graph?.cursor.parent ? graph.cursor : undefined);
}

/** @param {Box | undefined} box */
function describeBox(box) {
  const status = byId("status");
  if (!graph || !box) return status.replaceChildren(HINT);
  const note = graph.shown.profile.frames[box.frame]?.isInlined ? " inlined" : "";
  const name = element("code", "", graph.tree.name(box));
  status.replaceChildren(element("b", "", figureOf(graph, box)), " ", name, note);
}
