// The timeline: a row of bars for each vCPU, in host time. Dragging over it selects a time.

import { MATCH_COLOUR, greys, modeColour } from "./colours.js";
import { blankCanvas, byId } from "./dom.js";
import { duration } from "./format.js";
import { currentProfile } from "./profile.js";
import { select } from "./selection.js";
import { state } from "./state.js";

// These sizes are in CSS pixels. The gutter, on the left, has the vCPUs' names.
const GUTTER = 52;
const PHASE_BAND = 16;
const AXIS_BAND = 20;
const BAR_WIDTH = 2;
/** With no time selected, an arrow key selects one of this many equal slices of the run. */
const INITIAL_SLICES = 8;

/** @param {Profile} profile */
const rowHeightOf = ({ cpus }) => Math.max(6, Math.min(38, Math.floor(76 / cpus.length)));
/** The y of the last row's bottom. An event without samples still gets one row. @param {Profile} profile */
const rowsEndOf = (profile) => PHASE_BAND + rowHeightOf(profile) * (profile.cpus.length || 1);
const plotWidth = () => Math.max(byId("timeline-frame").clientWidth - GUTTER, BAR_WIDTH);
/** @param {Profile} profile @param {number} micros */
const xOfTime = ({ endMicros }, micros) => GUTTER + (micros / endMicros) * plotWidth();
/** @param {number} x */
const timeAtX = (x) =>
  Math.round(Math.min(Math.max((x - GUTTER) / plotWidth(), 0), 1) * currentProfile().endMicros);

export function setUpTimeline() {
  const canvas = byId("timeline");
  /** @type {number | null} */
  let dragStartX = null;
  /** @param {PointerEvent} event @param {"push" | "none"} step */
  const dragTo = ({ offsetX }, step) => {
    if (dragStartX === null) return;
    const [left, right] = [Math.min(dragStartX, offsetX), Math.max(dragStartX, offsetX)];
    select({ lines: null, time: right - left < 2 ? null : [timeAtX(left), timeAtX(right)] }, step);
  };
  canvas.addEventListener("pointerdown", (event) => {
    dragStartX = event.button === 0 ? event.offsetX : null;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => dragTo(event, "none"));
  canvas.addEventListener("pointerup", (event) => dragTo(event, "push"));
  canvas.addEventListener("lostpointercapture", () => (dragStartX = null));
  byId("timeline-frame").addEventListener("keydown", selectWithKeys);
}

/** Left and right move the selected time, or with Shift its end. Up halves the selection, and down doubles it. @param {KeyboardEvent} event */
function selectWithKeys(event) {
  const { endMicros } = currentProfile();
  const [start, end] = state.time ?? [0, endMicros];
  const [length, step] = [end - start, (end - start) / 4];
  const shift = (/** @type {number} */ by) => {
    if (event.shiftKey) return [start, end + by];
    if (!state.time) return [0, endMicros / INITIAL_SLICES];
    const clamped = Math.min(Math.max(by, -start), Math.max(endMicros - end, 0));
    return [start + clamped, end + clamped];
  };
  /** @type {Record<string, number[] | undefined>} */
  const moves = {
    ArrowLeft: shift(-step),
    ArrowRight: shift(step),
    ArrowUp: [start + step, end - step],
    ArrowDown: [start - length / 2 - 1, end + length / 2 + 1],
  };
  const ends = moves[event.key]?.map((micros) =>
    Math.round(Math.min(Math.max(micros, 0), endMicros)),
  );
  if (!ends || event.altKey) return;
  event.preventDefault();
  select({ lines: null, time: [ends[0], ends[1]] });
}

/** @param {Shown} shown */
export function drawTimeline(shown) {
  const { profile } = shown;
  const rowsEnd = rowsEndOf(profile);
  const pen = blankCanvas(byId("timeline"), GUTTER + plotWidth(), rowsEnd + AXIS_BAND);
  drawCpuRows(pen, shown);
  drawPhases(pen, profile);
  drawAxis(pen, profile);
  const { lines } = state;
  const lineTime = (/** @type {number} */ index) =>
    profile.consoleLineMicros[index] ?? profile.endMicros;
  const span = lines ? [lineTime(lines[0]), lineTime(lines[1] + 1)] : state.time;
  if (!span) return;
  const [left, right] = span.map((micros) => xOfTime(profile, micros));
  pen.fillStyle = "#3b82f626";
  pen.fillRect(left, PHASE_BAND, right - left, rowsEnd - PHASE_BAND);
  pen.fillStyle = "#3b82f6";
  for (const x of [left, right - 1]) pen.fillRect(x, PHASE_BAND, 1, rowsEnd - PHASE_BAND);
}

/** @param {CanvasRenderingContext2D} pen @param {Shown} shown */
function drawCpuRows(pen, { profile, isSelected, matches }) {
  const { modes, microsOfSample, stackOfSample } = profile;
  const rowHeight = rowHeightOf(profile);
  // A bar's layers are, from the bottom: search matches, each privilege level, unselected samples.
  const layers = modes.length + 2;
  const count = Math.floor(plotWidth() / BAR_WIDTH);
  const bars = new Float64Array(profile.cpus.length * count * layers);
  const heights = new Float64Array(profile.cpus.length * count);
  const layerOf = profile.contexts.map((context) => 1 + modes.indexOf(context.mode));
  profile.samples.context.forEach((context, sample) => {
    const column = Math.floor((microsOfSample[sample] / profile.endMicros) * count);
    const bar = profile.contexts[context].cpu * count + column;
    const layer = matches?.stacks[stackOfSample[sample]] ? 0 : layerOf[context];
    bars[bar * layers + (isSelected[sample] ? layer : layers - 1)] +=
      profile.samples.weight[sample];
    heights[bar] += profile.samples.weight[sample];
  });
  // Heights are square roots, because a tight loop runs so fast that it would dwarf all other bars.
  const tallest = heights.reduce((a, b) => Math.max(a, b), 0);
  const colours = [MATCH_COLOUR, ...modes.map(modeColour), greys().unselected];
  heights.forEach((height, bar) => {
    if (!height) return;
    const scale = (Math.sqrt(height / tallest) * (rowHeight - 2)) / height;
    let y = PHASE_BAND + (Math.floor(bar / count) + 1) * rowHeight;
    colours.forEach((colour, layer) => {
      const part = bars[bar * layers + layer] * scale;
      if (!part) return;
      pen.fillStyle = colour;
      pen.fillRect(GUTTER + (bar % count) * BAR_WIDTH, (y -= part), BAR_WIDTH, part);
    });
  });
  pen.fillStyle = greys().faint;
  const labelEvery = Math.ceil(12 / rowHeight);
  profile.cpus.forEach((name, row) => {
    if (row % labelEvery) return;
    pen.fillText(name, 0, PHASE_BAND + (row + 0.5) * rowHeight, GUTTER - 4);
  });
}

/**
 * Draws a vertical line and a label at each phase's start and at each named mark that the guest set.
 * A label that would overlap an earlier one is skipped, and the phases are drawn first.
 * @param {CanvasRenderingContext2D} pen
 * @param {Profile} profile
 */
function drawPhases(pen, profile) {
  const rowsEnd = rowsEndOf(profile);
  /** @type {[string, number][]} */
  const phases = profile.tabs.flatMap(({ name, span }) => (span ? [[name, span[0]]] : []));
  /** @type {Span[]} */
  const labelled = [];
  pen.fillStyle = greys().faint;
  for (const [name, micros] of [...phases, ...profile.marks]) {
    const x = Math.floor(xOfTime(profile, micros));
    const end = x + pen.measureText(name).width + 8;
    pen.fillRect(x, PHASE_BAND, 1, rowsEnd - PHASE_BAND);
    if (end > GUTTER + plotWidth() || labelled.some(([from, to]) => x < to && end > from)) continue;
    pen.fillRect(x, 2, 1, PHASE_BAND);
    pen.fillText(name, x + 4, 8);
    labelled.push([x, end]);
  }
}

/**
 * Draws a dash for each console line, and the seconds below them.
 * @param {CanvasRenderingContext2D} pen
 * @param {Profile} profile
 */
function drawAxis(pen, profile) {
  const rowsEnd = rowsEndOf(profile);
  const width = plotWidth();
  pen.fillStyle = greys().faint;
  const columns = profile.consoleLineMicros.map((micros) =>
    Math.floor((micros / profile.endMicros) * width),
  );
  for (const column of new Set(columns)) pen.fillRect(GUTTER + column, rowsEnd + 1, 1, 3);
  // Labels are at least 70 pixels apart, at a step of 1, 2 or 5 times a power of ten.
  const minStep = Math.max((profile.endMicros / width) * 70, 1);
  const power = 10 ** Math.floor(Math.log10(minStep));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= minStep) ?? 10);
  for (let micros = 0; xOfTime(profile, micros) < GUTTER + width - 30; micros += step) {
    pen.fillText(micros ? duration(micros * 1000) : "0", xOfTime(profile, micros), rowsEnd + 13);
  }
}
