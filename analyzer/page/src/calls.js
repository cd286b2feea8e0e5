// The panel of traced calls and locks: each one's distribution, and a list of its slowest spans.
// A click on a span selects its time.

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
  refill(
    byId("calls"),
    rows.map((timed) => row(timed, timed === chosen)),
  );
  byId("slowest-of").textContent = chosen?.label ?? "";
  const label = chosen?.label ?? "";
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
 * Bar heights are logarithmic, so that one slow call shows beside a million others.
 * @param {Spread} spread
 * @param {(value: number) => string} text
 */
function histogram({ min, max, bars }, text) {
  const tallest = Math.log1p(Math.max(...bars));
  const drawn = element(
    "span",
    "histogram",
    ...bars.map((count) => {
      const bar = element("i", "");
      bar.style.height = count ? `${15 + (85 * Math.log1p(count)) / tallest}%` : "0";
      return bar;
    }),
  );
  drawn.role = "img";
  drawn.ariaLabel = drawn.title = `from ${text(min)} to ${text(max)}, on a logarithmic scale`;
  return bars.length ? drawn : "";
}

/** @param {SlowCall} call @param {string} label @param {Profile} profile */
function slowCall(
  { instructions, elapsed, span: [start, end], line, task, stack },
  label,
  { stepMicros },
) {
  /** @type {Span} */
  const time = [start - (start % stepMicros), end];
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
