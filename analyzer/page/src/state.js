// The user's choices. They are stored in the URL's fragment, so that links and Back restore a view.

import { isDiff, page } from "./data.js";

const [base, current] = page.events[0].tabs[0].change?.total ?? [0, 0];
/** The keys whose value is a list of function names. Each name becomes one URL parameter. */
const PATHS = ["zoom", "within"];

/** @type {State} */
const DEFAULTS = {
  event: page.events[0].event,
  benchmark: page.suite?.opened ?? "",
  tab: page.events[0].mainTab,
  cpu: "",
  task: "",
  module: "",
  lines: null,
  time: null,
  zoom: [],
  within: [],
  search: "",
  find: "",
  code: false,
  categories: false,
  inverted: false,
  baseWidths: false,
  chosen: "",
  calls: "",
  sort: isDiff ? "Own change" : "Own",
  ascending: current < base,
  keep: "",
  remove: "",
  replace: "",
  collapse: false,
  theme: "",
};

export const state = stateInUrl();
let redraw = () => {};

/** Calls `draw` at once, and after every change of the state. @param {() => void} draw */
export function drawOnChange(draw) {
  redraw = draw;
  addEventListener("popstate", () => {
    Object.assign(state, stateInUrl());
    draw();
  });
  draw();
}

/**
 * Changes the state and redraws the page.
 * @param {Partial<State>} changes
 * @param {"push" | "replace" | "none"} step what the change does to the browser's history
 */
export function update(changes, step = "push") {
  Object.assign(state, changes);
  const fragment = `#${fragmentOf(state)}`;
  if (step !== "none" && fragment !== (location.hash || "#")) {
    history[step === "push" ? "pushState" : "replaceState"](null, "", fragment);
  }
  redraw();
}

/** @param {State} chosen */
function fragmentOf(chosen) {
  const parameters = new URLSearchParams();
  for (const [key, value] of Object.entries(chosen)) {
    if (String(value) === String(DEFAULTS[/** @type {keyof State} */ (key)])) continue;
    if (PATHS.includes(key))
      for (const name of /** @type {string[]} */ (value)) parameters.append(key, name);
    else parameters.set(key, Array.isArray(value) ? value.join("-") : String(value));
  }
  return parameters;
}

/** @returns {State} */
function stateInUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULTS).map(([key, byDefault]) => {
    const text = parameters.get(key);
    if (text === null) return [key, byDefault];
    if (PATHS.includes(key)) return [key, parameters.getAll(key)];
    if (byDefault !== null) return [key, typeof byDefault === "boolean" ? text === "true" : text];
    // Only the ranges of console lines and of time default to null. A diff has neither.
    const ends = /^(\d+)-(\d+)$/.exec(text)?.slice(1).map(Number);
    return [key, ends && !isDiff ? ends.sort((a, b) => a - b) : null];
  });
  return Object.fromEntries(entries);
}
