// The bar that says what is selected, and holds the lists of vCPUs, tasks and modules.

import { sampledFigure } from "./changes.js";
import { page } from "./data.js";
import { byId, lastResult } from "./dom.js";
import { amount, amountWithUnit, change, seconds, share } from "./format.js";
import { showButton } from "./refill.js";
import { clearSelection, hasSelection } from "./selection.js";
import { state, update } from "./state.js";

/** Each filter's key in the state, with the field of the profile that lists its choices. */
const FILTERS = /** @type {const} */ ([
  ["cpu", "lanes"],
  ["task", "tasks"],
  ["module", "modules"],
]);

const listOf = (/** @type {string} */ key) => /** @type {HTMLSelectElement} */ (byId(key));
const rememberedLists = lastResult();

export function setUpScope() {
  for (const [key] of FILTERS) {
    listOf(key).addEventListener("change", () => update({ [key]: listOf(key).value }));
  }
  byId("clear").addEventListener("click", clearSelection);
}

/** A choice that this event lacks stays listed, as it explains why nothing is shown. @param {Profile} profile */
function fillLists(profile) {
  const inOrder = new Intl.Collator("en", { numeric: true }).compare;
  for (const [key, choices] of FILTERS) {
    const names = [...new Set([...profile[choices], state[key]])].filter(Boolean).sort(inOrder);
    listOf(key).replaceChildren(
      new Option("all", ""),
      ...names.map((name) => new Option(name, name)),
    );
    /** @type {HTMLElement} */ (listOf(key).parentElement).hidden = names.length < 2 && !state[key];
  }
}

/** @param {Shown} shown */
export function drawScope(shown) {
  const { profile } = shown;
  const foreign = FILTERS.map(([key, choices]) =>
    profile[choices].length > 1 && profile[choices].includes(state[key]) ? "" : state[key],
  );
  rememberedLists([profile, ...foreign], () => fillLists(profile));
  for (const [key] of FILTERS) if (listOf(key).value !== state[key]) listOf(key).value = state[key];
  byId("scope").textContent = byId("scope").title = scopeText(shown);
  byId("total").textContent = totalText(shown);
  byId("method").textContent = methodText(shown);
  byId("matched").textContent = matchedText(shown);
  showButton(byId("clear"), hasSelection(), byId(state.code ? "code" : "flame-frame"));
}

/** @param {Shown} shown */
function totalText({ profile: { unit }, tab, total, whole, isWholeTab, zoom, within }) {
  if (!tab.change) return amountWithUnit(unit, whole);
  const innermost = zoom.at(-1) ?? within.at(-1) ?? "";
  return `${unit}: ${change(unit, isWholeTab ? tab.change.total : sampledFigure(tab.change, total, innermost))}`;
}

/** @param {Shown} shown */
function methodText({ profile, tab, counted, isWholeTab }) {
  if (!profile.isSampled) return tab.change ? "" : "counted";
  return (tab.change ? tab.change.isExact && isWholeTab : counted)
    ? "counted; ≈ marks what is sampled"
    : "≈ sampled";
}

/** @param {Shown} shown */
function matchedText({ profile: { unit }, tab, matches, weights, total }) {
  if (!matches) return "";
  const [now, base] = [weights.now, weights.base].map((side) =>
    side.reduce((sum, weight, stack) => sum + weight * matches.stacks[stack], 0),
  );
  const figure = tab.change && sampledFigure(tab.change, { now, base }, "");
  return `Matched ${figure ? change(unit, figure) : `${amount(unit, now)} (${share(now, total.now)})`}`;
}

/** @param {Shown} shown */
function scopeText({ tab, zoom, within }) {
  const [first, last] = state.lines?.map((index) => page.console[index]?.[0] || index) ?? [];
  const [fromRoot, fromLeaf] = state.inverted ? [within, zoom] : [zoom, within];
  const parts = [
    state.lines &&
      (first === last ? `after console line ${first}` : `after console lines ${first}–${last}`),
    state.time && `from ${seconds(state.time[0])} to ${seconds(state.time[1])}`,
    fromRoot.length && `beneath ${fromRoot.at(-1)}`,
    fromLeaf.length && `ending in ${[...fromLeaf].reverse().join(" → ")}`,
  ].filter(Boolean);
  return `The ${hasSelection() ? "" : "whole "}${[tab.name, ...parts].join(", ")}`;
}
