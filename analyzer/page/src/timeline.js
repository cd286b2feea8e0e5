// The timeline: a lane for each vCPU, in host time. Dragging over it selects a time.

import { MATCH_COLOUR, inks, modeColour } from "./colours.js";
import { blankCanvas, byId } from "./dom.js";
import { duration } from "./format.js";
import { currentProfile } from "./profile.js";
import { select } from "./selection.js";
import { state } from "./state.js";

const GUTTER = 52;
const PHASE_BAND = 16;
const AXIS_BAND = 20;
const BAR_WIDTH = 2;
/** With no time selected, an arrow key selects one of this many equal parts of the run. */
const FIRST_PARTS = 8;

/** @param {Profile} profile */
const laneHeightOf = ({ lanes }) => Math.max(6, Math.min(38, Math.floor(76 / lanes.length)));
/** An event without samples has no lanes, and gets the height of one lane. @param {Profile} profile */
const lanesEndOf = (profile) => PHASE_BAND + laneHeightOf(profile) * (profile.lanes.length || 1);
const plotWidth = () => Math.max(byId("timeline-frame").clientWidth - GUTTER, BAR_WIDTH);
/** @param {Profile} profile @param {number} micros */
const xOfTime = ({ endMicros }, micros) => GUTTER + (micros / endMicros) * plotWidth();
/** @param {number} x */
const timeAtX = (x) =>
  Math.round(Math.min(Math.max((x - GUTTER) / plotWidth(), 0), 1) * currentProfile().endMicros);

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
  byId("timeline-frame").addEventListener("keydown", selectWithKeys);
}

/** Left and right move the selected time, or with Shift its end. Up halves the selection, and down doubles it. @param {KeyboardEvent} event */
function selectWithKeys(event) {
  const { endMicros } = currentProfile();
  const [start, end] = state.time ?? [0, endMicros];
  const [length, step] = [end - start, (end - start) / 4];
  const shift = (/** @type {number} */ by) => {
    const moved = Math.min(Math.max(by, -start), Math.max(endMicros - end, 0));
    return event.shiftKey
      ? [start, end + by]
      : state.time
        ? [start + moved, end + moved]
        : [0, endMicros / FIRST_PARTS];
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
  const lanesEnd = lanesEndOf(profile);
  const pen = blankCanvas(byId("timeline"), GUTTER + plotWidth(), lanesEnd + AXIS_BAND);
  drawLanes(pen, shown);
  drawPhases(pen, profile);
  drawAxis(pen, profile);
  const { lines } = state;
  const lineTime = (/** @type {number} */ index) => profile.lineMicros[index] ?? profile.endMicros;
  const span = lines ? [lineTime(lines[0]), lineTime(lines[1] + 1)] : state.time;
  if (!span) return;
  const [left, right] = span.map((micros) => xOfTime(profile, micros));
  pen.fillStyle = "#3b82f626";
  pen.fillRect(left, PHASE_BAND, right - left, lanesEnd - PHASE_BAND);
  pen.fillStyle = "#3b82f6";
  for (const x of [left, right - 1]) pen.fillRect(x, PHASE_BAND, 1, lanesEnd - PHASE_BAND);
}

/** @param {CanvasRenderingContext2D} pen @param {Shown} shown */
function drawLanes(pen, { profile, isSelected, matches }) {
  const { modes, microsOfTick, stackOfTick } = profile;
  const laneHeight = laneHeightOf(profile);
  // A bar's layers are, from the bottom: search matches, each mode, and what is not selected.
  const layers = modes.length + 2;
  const count = Math.floor(plotWidth() / BAR_WIDTH);
  const bars = new Float64Array(profile.lanes.length * count * layers);
  const heights = new Float64Array(profile.lanes.length * count);
  const layerOf = profile.tracks.map((track) => 1 + modes.indexOf(track.mode));
  profile.ticks.track.forEach((track, tick) => {
    const column = Math.floor((microsOfTick[tick] / profile.endMicros) * count);
    const bar = profile.tracks[track].lane * count + column;
    const layer = matches?.stacks[stackOfTick[tick]] ? 0 : layerOf[track];
    bars[bar * layers + (isSelected[tick] ? layer : layers - 1)] += profile.ticks.weight[tick];
    heights[bar] += profile.ticks.weight[tick];
  });
  // Heights are square roots, because a tight loop runs so fast that it would dwarf all other bars.
  const tallest = heights.reduce((a, b) => Math.max(a, b), 0);
  const colours = [MATCH_COLOUR, ...modes.map(modeColour), inks().rest];
  heights.forEach((height, bar) => {
    if (!height) return;
    const scale = (Math.sqrt(height / tallest) * (laneHeight - 2)) / height;
    let y = PHASE_BAND + (Math.floor(bar / count) + 1) * laneHeight;
    colours.forEach((colour, layer) => {
      const part = bars[bar * layers + layer] * scale;
      if (!part) return;
      pen.fillStyle = colour;
      pen.fillRect(GUTTER + (bar % count) * BAR_WIDTH, (y -= part), BAR_WIDTH, part);
    });
  });
  pen.fillStyle = inks().faint;
  const labelEvery = Math.ceil(12 / laneHeight);
  profile.lanes.forEach((name, lane) => {
    if (lane % labelEvery) return;
    pen.fillText(name, 0, PHASE_BAND + (lane + 0.5) * laneHeight, GUTTER - 4);
  });
}

/**
 * Draws a line for each phase and each of the guest's marks. Where names overlap, a phase's wins.
 * @param {CanvasRenderingContext2D} pen
 * @param {Profile} profile
 */
function drawPhases(pen, profile) {
  const lanesEnd = lanesEndOf(profile);
  /** @type {[string, number][]} */
  const phases = profile.tabs.flatMap(({ name, span }) => (span ? [[name, span[0]]] : []));
  /** @type {Span[]} */
  const taken = [];
  pen.fillStyle = inks().faint;
  for (const [name, micros] of [...phases, ...profile.marks]) {
    const x = Math.floor(xOfTime(profile, micros));
    const end = x + pen.measureText(name).width + 8;
    pen.fillRect(x, PHASE_BAND, 1, lanesEnd - PHASE_BAND);
    if (end > GUTTER + plotWidth() || taken.some(([from, to]) => x < to && end > from)) continue;
    pen.fillRect(x, 2, 1, PHASE_BAND);
    pen.fillText(name, x + 4, 8);
    taken.push([x, end]);
  }
}

/**
 * Draws a dash for each console line, and the seconds below them.
 * @param {CanvasRenderingContext2D} pen
 * @param {Profile} profile
 */
function drawAxis(pen, profile) {
  const lanesEnd = lanesEndOf(profile);
  const width = plotWidth();
  pen.fillStyle = inks().faint;
  const columns = profile.lineMicros.map((micros) =>
    Math.floor((micros / profile.endMicros) * width),
  );
  for (const column of new Set(columns)) pen.fillRect(GUTTER + column, lanesEnd + 1, 1, 3);
  const least = Math.max((profile.endMicros / width) * 70, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  for (let micros = 0; xOfTime(profile, micros) < GUTTER + width - 30; micros += step) {
    pen.fillText(micros ? duration(micros * 1000) : "0", xOfTime(profile, micros), lanesEnd + 13);
  }
}
