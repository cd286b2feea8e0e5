// The title, the tabs, the warnings and the controls.

import { categoryColour, isDark, modeColour } from "./colours.js";
import { isDiff, page } from "./data.js";
import { button, byId, element, inputById } from "./dom.js";
import { change, grouped, seconds, share } from "./format.js";
import { refill, showButton } from "./refill.js";
import { select } from "./selection.js";
import { state, update } from "./state.js";

const SWITCHES = /** @type {const} */ (["inverted", "collapse", "baseWidths"]);

export function setUpHeader() {
  document.body.classList.toggle("diff", isDiff);
  for (const key of SWITCHES) {
    byId(key).addEventListener("change", () => update({ [key]: !state[key], zoom: [] }));
  }
  byId("theme").addEventListener("click", () => update({ theme: isDark() ? "light" : "dark" }));
  byId("clear").addEventListener("click", () => select({ lines: null, time: null }));
}

/** @param {Tab} tab */
export const showTab = (tab) => update({ tab: tab.name, lines: null, time: null, zoom: [] });

/** @param {Shown} shown */
export function drawHeader(shown) {
  const { profile } = shown;
  document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
  document.title = `qperf: ${profile.title}${page.events.length > 1 ? ` (${profile.event})` : ""}`;
  refill(byId("title"), [new Text(profile.title)]);
  refill(byId("facts"), [new Text(profile.facts.join(" · "))]);
  const warnings = profile.warnings.map((warning) => element("li", "", warning));
  refill(byId("warnings"), warnings);
  const tabs = profile.tabs.map((tab) => {
    const figure = element("small", "", tab.figure, tab.note && ` · ${tab.note}`);
    const made = button(tab.name, () => showTab(tab), element("b", "", tab.name), figure);
    made.role = "tab";
    made.ariaSelected = String(tab === shown.tab);
    return made;
  });
  refill(byId("tabs"), tabs);

  for (const key of SWITCHES) inputById(key).checked = state[key];

  byId("matched").textContent = matchedText(shown);
  byId("scope").textContent = scopeText(shown.tab);
  byId("total").textContent = isDiff
    ? `${profile.unit}: ${change(shown.total)}`
    : `${grouped(shown.total.now)} ${profile.unit}`;
  showButton(byId("clear"), Boolean(state.lines || state.time), byId("flame-frame"));
  byId("modes").replaceChildren(...profile.modes.map((mode) => swatch(mode, modeColour(mode))));
  const categories = profile.categories.map((name, index) => swatch(name, categoryColour(index)));
  byId("categories").replaceChildren(...categories);
}

/** @param {string} name @param {string} colour */
function swatch(name, colour) {
  const made = element("span", "swatch", name);
  made.style.setProperty("--colour", colour);
  return made;
}

/** @param {Shown} shown */
function matchedText({ matches, weights, total }) {
  if (!matches) return "";
  const [now, base] = [weights.now, weights.base].map((side) =>
    side.reduce((sum, weight, stack) => sum + weight * matches.stacks[stack], 0),
  );
  return `Matched ${isDiff ? change({ now, base }) : `${grouped(now)} (${share(now, total.now)})`}`;
}

/** @param {Tab} tab */
function scopeText(tab) {
  const { lines, time } = state;
  if (lines) {
    const [first, last] = lines.map((index) => page.console[index]?.[0] || index);
    return first === last ? `After console line ${first}` : `After console lines ${first}–${last}`;
  }
  return time ? `From ${seconds(time[0])} to ${seconds(time[1])}` : `The whole ${tab.name}`;
}
