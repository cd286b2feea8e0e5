// The bar that says what is selected, with the drop-down lists of vCPUs, tasks and modules.

import { sampledFigure } from "./changes.js";
import { page } from "./data.js";
import { byId, lastResultCache } from "./dom.js";
import { amount, amountWithUnit, change, perUnit, seconds, share, tabLabel } from "./format.js";
import { showButton } from "./refill.js";
import { clearSelection, hasSelection } from "./selection.js";
import { state, update } from "./state.js";

/** Each filter's key in the state, with the field of the profile that lists its choices. */
const FILTERS = /** @type {const} */ ([
  ["cpu", "cpus"],
  ["task", "tasks"],
  ["module", "modules"],
]);

const listOf = (/** @type {string} */ key) => /** @type {HTMLSelectElement} */ (byId(key));
const cachedLists = lastResultCache();

export function setUpScope() {
  for (const [key] of FILTERS) {
    listOf(key).addEventListener("change", () => update({ [key]: listOf(key).value }));
  }
  byId("clear").addEventListener("click", clearSelection);
}

/** Fills the lists. A chosen name that this event lacks stays listed, to explain the empty graph. @param {Profile} profile */
function fillLists(profile) {
  const inOrder = new Intl.Collator("en", { numeric: true }).compare;
  for (const [key, choices] of FILTERS) {
    const names = [...new Set([...profile[choices], state[key]])].filter(Boolean).sort(inOrder);
    const options = names.map((name) => new Option(name, name));
    listOf(key).replaceChildren(new Option("all", ""), ...options);
    /** @type {HTMLElement} */ (listOf(key).parentElement).hidden = names.length < 2 && !state[key];
  }
}

/** @param {Shown} shown */
export function drawScope(shown) {
  const { profile } = shown;
  // The lists are rebuilt only for another event, or for a choice that adds an option or a list.
  const extraChoices = FILTERS.map(([key, choices]) =>
    profile[choices].length > 1 && profile[choices].includes(state[key]) ? "" : state[key],
  );
  cachedLists([profile, ...extraChoices], () => fillLists(profile));
  for (const [key] of FILTERS) if (listOf(key).value !== state[key]) listOf(key).value = state[key];
  byId("scope").textContent = byId("scope").title = scopeText(shown);
  byId("total").textContent = totalText(shown);
  byId("method").textContent = methodText(shown);
  byId("matched").textContent = matchedText(shown);
  showButton(byId("clear"), hasSelection(), byId(state.code ? "code" : "flame-frame"));
}

/** @param {Shown} shown */
function totalText({ profile: { unit }, tab, total, whole, isWholeTab, zoom, within }) {
  const each = tab.units ? `, ${perUnit(whole / tab.units[0])} per ${tab.units[1]}` : "";
  if (!tab.change) return amountWithUnit(unit, whole) + each;
  const innermost = zoom.at(-1) ?? within.at(-1) ?? "";
  return `${unit}: ${change(unit, isWholeTab ? tab.change.total : sampledFigure(tab.change, total, innermost))}`;
}

/** @param {Shown} shown */
function methodText({ profile, tab, counted, isWholeTab, hasCountedStacks, floor }) {
  if (hasCountedStacks)
    return floor
      ? `counted; frames below ${amount(profile.unit, floor)} are in [other]`
      : "counted";
  if (!profile.isSampled) return tab.change && !tab.change.isExact ? "" : "counted";
  return (tab.change ? tab.change.isExact && isWholeTab : counted)
    ? "counted; ≈ marks what is sampled"
    : "≈ sampled";
}

/** @param {Shown} shown */
function matchedText({ profile: { unit }, tab, matches, weights, total }) {
  if (!matches) return "";
  const [current, base] = [weights.current, weights.base].map((side) =>
    side.reduce((sum, weight, stack) => sum + weight * matches.stacks[stack], 0),
  );
  const figure = tab.change && sampledFigure(tab.change, { current, base }, "");
  return `Matched ${figure ? change(unit, figure) : `${amount(unit, current)} (${share(current, total.current)})`}`;
}

/** @param {Shown} shown */
function scopeText({ profile, tab, zoom, within }) {
  const [first, last] = state.lines?.map((index) => page.console[index]?.[0] || index) ?? [];
  const [fromRoot, fromLeaf] = state.inverted ? [within, zoom] : [zoom, within];
  const parts = [
    state.lines &&
      (first === last ? `after console line ${first}` : `after console lines ${first}–${last}`),
    state.time && `from ${seconds(state.time[0])} to ${seconds(state.time[1])}`,
    fromRoot.length && `beneath ${fromRoot.at(-1)}`,
    fromLeaf.length && `ending in ${[...fromLeaf].reverse().join(" → ")}`,
  ].filter(Boolean);
  return `The ${hasSelection() ? "" : "whole "}${[tabLabel(profile, tab), ...parts].join(", ")}`;
}
