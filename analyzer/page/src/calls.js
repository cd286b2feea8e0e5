// The panel of traced calls and locks: the distribution of each one's durations, and a list of its
// slowest calls. A click on a slow call selects its time on the timeline.

import { page } from "./data.js";
import { button, byId, element } from "./dom.js";
import { duration, grouped } from "./format.js";
import { refill } from "./refill.js";
import { select } from "./selection.js";
import { state, update } from "./state.js";

/** @param {Shown} shown */
export function drawCalls({ profile, tab }) {
  document.body.classList.toggle("timed", page.timed.length > 0);
  const rows = page.timed.filter((timed) => timed.tab === tab.name);
  const chosen = rows.find(({ label }) => label === state.calls) ?? rows.at(0);
  const tableRows = rows.map((timed) => row(timed, timed === chosen));
  refill(byId("calls"), tableRows);
  const label = chosen?.label ?? "";
  byId("slowest-of").textContent = label;
  refill(byId("slowest"), chosen?.slowest.map((call) => slowCall(call, label, profile)) ?? []);
}

/** @param {Timed} timed @param {boolean} isChosen */
function row({ label, count, unfinished, instructions, elapsed }, isChosen) {
  const [median, p99] = instructions.percentiles?.map(grouped) ?? ["", ""];
  const [most, longest] = count ? [grouped(instructions.max), duration(elapsed.max)] : ["", ""];
  const figures = [
    grouped(count),
    median,
    p99,
    most,
    histogram(instructions, grouped),
    longest,
    histogram(elapsed, duration),
  ];
  const text = unfinished ? `${label}, ${grouped(unfinished)} unfinished` : label;
  const name = button(label, () => update({ calls: label }), element("bdi", "", text));
  const cells = figures.map((figure) => element("td", "", figure));
  return element("tr", isChosen ? "chosen" : "", ...cells, element("td", "name", name));
}

/**
 * Draws a histogram. Bar heights are logarithmic, so that one slow call shows among millions.
 * @param {Spread} spread
 * @param {(value: number) => string} text
 */
function histogram({ min, max, bars }, text) {
  const tallest = Math.log1p(Math.max(...bars));
  const drawn = element("span", "histogram");
  for (const count of bars) {
    const bar = element("i", "");
    bar.style.height = count ? `${15 + (85 * Math.log1p(count)) / tallest}%` : "0";
    drawn.append(bar);
  }
  drawn.role = "img";
  drawn.ariaLabel = drawn.title = `from ${text(min)} to ${text(max)}, on a logarithmic scale`;
  return bars.length ? drawn : "";
}

/** @param {SlowCall} call @param {string} label @param {Profile} profile */
function slowCall({ instructions, elapsed, span, line, task, stack }, label, { stepMicros }) {
  // Sample times are rounded down to a step, so the call's start must be rounded down too.
  /** @type {Span} */
  const time = [span[0] - (span[0] % stepMicros), span[1]];
  const choose = () => {
    update({ calls: label }, "none");
    select({ lines: null, time });
  };
  const figures = `${grouped(instructions)} instructions in ${duration(elapsed)}`;
  const where = element("small", "", ` ${task ? `in ${task}, ` : ""}after line ${line}`);
  const callers = element("code", "", [...stack].reverse().join(" ← "));
  const made = button(String(time), choose, figures, where, callers);
  made.ariaPressed = String(String(state.time) === String(time));
  return made;
}
