// A lane for each vCPU, in host time. Dragging over it selects.

import { MATCH_COLOUR, inks, modeColour } from "./colours.js";
import { blankCanvas, byId } from "./dom.js";
import { microsOfTick, select } from "./selection.js";
import { stackOfTick } from "./stacks.js";
import { data, state } from "./state.js";

const GUTTER = 52;
const PHASE_BAND = 16;
const AXIS_BAND = 20;
const BAR_WIDTH = 2;
const LANE_HEIGHT = Math.max(6, Math.min(38, Math.floor(76 / data.lanes.length)));
const LANES_END = PHASE_BAND + LANE_HEIGHT * data.lanes.length;
const END_MICROS = (microsOfTick.at(-1) ?? 0) + Math.max(data.stepMicros, 1);
/** A bar's layers from the bottom: search matches, each mode, and what is not selected. */
const MODES = [...new Set(data.tracks.map((track) => track.mode))];
const LAYERS = MODES.length + 2;

const plotWidth = () => Math.max(byId("timeline-frame").clientWidth - GUTTER, BAR_WIDTH);
/** @param {number} micros */
const xOfTime = (micros) => GUTTER + (micros / END_MICROS) * plotWidth();
/** @param {number} x */
const timeAtX = (x) =>
  Math.round(Math.min(Math.max((x - GUTTER) / plotWidth(), 0), 1) * END_MICROS);

export function setUpTimeline() {
  const canvas = byId("timeline");
  /** @type {number | null} */
  let anchor = null;
  /** @param {PointerEvent} event @param {"push" | "none"} step */
  const dragTo = ({ offsetX }, step) => {
    if (anchor === null) return;
    const [left, right] = [Math.min(anchor, offsetX), Math.max(anchor, offsetX)];
    select({ lines: null, time: right - left < 2 ? null : [timeAtX(left), timeAtX(right)] }, step);
  };
  canvas.addEventListener("pointerdown", (event) => {
    anchor = event.button === 0 ? event.offsetX : null;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => dragTo(event, "none"));
  canvas.addEventListener("pointerup", (event) => dragTo(event, "push"));
  canvas.addEventListener("lostpointercapture", () => (anchor = null));
}

/** @param {Shown} shown */
export function drawTimeline(shown) {
  const pen = blankCanvas(byId("timeline"), GUTTER + plotWidth(), LANES_END + AXIS_BAND);
  drawLanes(pen, shown);
  drawPhases(pen);
  drawAxis(pen);
  const { lines } = state;
  const lineTime = (/** @type {number} */ index) => data.lineMicros[index] ?? END_MICROS;
  const span = lines ? [lineTime(lines[0]), lineTime(lines[1] + 1)] : state.time;
  if (!span) return;
  const [left, right] = span.map(xOfTime);
  pen.fillStyle = "#3b82f626";
  pen.fillRect(left, PHASE_BAND, right - left, LANES_END - PHASE_BAND);
  pen.fillStyle = "#3b82f6";
  for (const x of [left, right - 1]) pen.fillRect(x, PHASE_BAND, 1, LANES_END - PHASE_BAND);
}

/** @param {CanvasRenderingContext2D} pen @param {Shown} shown */
function drawLanes(pen, { isSelected, matches }) {
  const count = Math.floor(plotWidth() / BAR_WIDTH);
  const bars = new Float64Array(data.lanes.length * count * LAYERS);
  const heights = new Float64Array(data.lanes.length * count);
  const layerOf = data.tracks.map((track) => 1 + MODES.indexOf(track.mode));
  data.ticks.track.forEach((track, tick) => {
    const column = Math.floor((microsOfTick[tick] / END_MICROS) * count);
    const bar = data.tracks[track].lane * count + column;
    const layer = matches?.stacks[stackOfTick[tick]] ? 0 : layerOf[track];
    bars[bar * LAYERS + (isSelected[tick] ? layer : LAYERS - 1)] += data.ticks.weight[tick];
    heights[bar] += data.ticks.weight[tick];
  });
  // A tight loop runs many times faster than other code. On a linear scale it would flatten the rest.
  const tallest = heights.reduce((a, b) => Math.max(a, b), 0);
  const colours = [MATCH_COLOUR, ...MODES.map(modeColour), inks().rest];
  heights.forEach((height, bar) => {
    if (!height) return;
    const scale = (Math.sqrt(height / tallest) * (LANE_HEIGHT - 2)) / height;
    let y = PHASE_BAND + (Math.floor(bar / count) + 1) * LANE_HEIGHT;
    colours.forEach((colour, layer) => {
      const part = bars[bar * LAYERS + layer] * scale;
      if (!part) return;
      pen.fillStyle = colour;
      pen.fillRect(GUTTER + (bar % count) * BAR_WIDTH, (y -= part), BAR_WIDTH, part);
    });
  });
  pen.fillStyle = inks().faint;
  const labelEvery = Math.ceil(12 / LANE_HEIGHT);
  data.lanes.forEach((name, lane) => {
    if (lane % labelEvery) return;
    pen.fillText(name, 0, PHASE_BAND + (lane + 0.5) * LANE_HEIGHT, GUTTER - 4);
  });
}

/** The phases, and then the guest's own marks, each named if there is room. @param {CanvasRenderingContext2D} pen */
function drawPhases(pen) {
  /** @type {[string, number][]} */
  const phases = data.tabs.flatMap(({ name, span }) => (span ? [[name, span[0]]] : []));
  /** @type {Span[]} */
  const taken = [];
  pen.fillStyle = inks().faint;
  for (const [name, micros] of [...phases, ...data.marks]) {
    const x = Math.floor(xOfTime(micros));
    const end = x + pen.measureText(name).width + 8;
    pen.fillRect(x, PHASE_BAND, 1, LANES_END - PHASE_BAND);
    if (end > GUTTER + plotWidth() || taken.some(([from, to]) => x < to && end > from)) continue;
    pen.fillRect(x, 2, 1, PHASE_BAND);
    pen.fillText(name, x + 4, 8);
    taken.push([x, end]);
  }
}

/** Seconds, under a dash for each console line. @param {CanvasRenderingContext2D} pen */
function drawAxis(pen) {
  const width = plotWidth();
  pen.fillStyle = inks().faint;
  const columns = data.lineMicros.map((micros) => Math.floor((micros / END_MICROS) * width));
  for (const column of new Set(columns)) pen.fillRect(GUTTER + column, LANES_END + 1, 1, 3);
  const least = Math.max((END_MICROS / width) * 70, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  for (let micros = 0; xOfTime(micros) < GUTTER + width - 30; micros += step) {
    pen.fillText(`${micros / 1e6} s`, xOfTime(micros), LANES_END + 13);
  }
}
