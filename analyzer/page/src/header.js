// The title, the tabs, the warnings and the controls.

import { isDark } from "./colours.js";
import { isDiff, page } from "./data.js";
import { button, byId, element, inputById } from "./dom.js";
import { amount, isSignificant, relative, signed, tabLabel } from "./format.js";
import { refill } from "./refill.js";
import { invert } from "./selection.js";
import { state, update } from "./state.js";

/** The checkboxes that change the graph's frames, and so reset the zoom. */
const SWITCHES = /** @type {const} */ (["collapse", "baseWidths"]);

export function setUpHeader() {
  document.body.classList.toggle("diff", isDiff);
  for (const key of SWITCHES) {
    const toggle = () => update({ [key]: !state[key], zoom: [], within: [] });
    byId(key).addEventListener("change", toggle);
  }
  byId("inverted").addEventListener("change", invert);
  byId("theme").addEventListener("click", () => update({ theme: isDark() ? "light" : "dark" }));
  byId("annotate").addEventListener("click", () => update({ code: !state.code }));
}

/** @param {Tab} tab */
export const showTab = (tab) =>
  update({ tab: tab.name, lines: null, time: null, zoom: [], within: [] });

/** @param {string} unit @param {Tab} tab */
function tabFigure(unit, { total, note, change }) {
  if (!change) return amount(unit, total) + (note && ` · ${note}`);
  const [base, current] = change.total;
  if (base === current) return "no change";
  return `${signed(unit, current - base)} (${relative(change.total)})${isSignificant(change.total) ? "" : ", within the error"}`;
}

/** @param {Shown} shown */
export function drawHeader(shown) {
  const { profile } = shown;
  document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
  document.title = `qperf: ${profile.title}${page.events.length > 1 ? ` (${profile.event})` : ""}`;
  document.body.classList.toggle("flat", Boolean(shown.tab.change?.isFlat));
  refill(byId("title"), [new Text(profile.title)]);
  refill(byId("facts"), [new Text(profile.facts.join(" · "))]);
  const warnings = profile.warnings.map((warning) => element("li", "", warning));
  refill(byId("warnings"), warnings);
  const tabs = profile.tabs.map((tab) => {
    const figure = element("small", "", tabFigure(profile.unit, tab));
    const name = element("b", "", tabLabel(profile, tab));
    const made = button(tab.name, () => showTab(tab), name, figure);
    made.role = "tab";
    made.ariaSelected = String(tab === shown.tab);
    return made;
  });
  refill(byId("tabs"), tabs);
  for (const key of SWITCHES) inputById(key).checked = state[key];
  inputById("inverted").checked = state.inverted;
}
