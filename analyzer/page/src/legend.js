// The legends for the colours of privilege levels and of categories.

import { categoryColour, modeColour } from "./colours.js";
import { categoryCosts } from "./costs.js";
import { button, byId, element, lastResultCache } from "./dom.js";
import { share } from "./format.js";
import { refill } from "./refill.js";
import { state, update } from "./state.js";

const cachedCosts = lastResultCache();

/** @param {string} text @param {string} colour */
function swatch(text, colour) {
  const made = element("span", "swatch", text);
  made.style.setProperty("--colour", colour);
  return made;
}

/** @param {Shown} shown */
export function drawLegends(shown) {
  const { modes, categories } = shown.profile;
  byId("modes").replaceChildren(...modes.map((mode) => swatch(mode, modeColour(mode))));
  if (!categories.length) return refill(byId("categories"), []);
  const { nearest } = cachedCosts([shown.weights], () => categoryCosts(shown));
  const swatches = categories.map((name, index) =>
    swatch(`${name} ${share(nearest[index], shown.total.current)}`, categoryColour(index)),
  );
  const toggleTable = () => update({ categories: !state.categories });
  const toggle = button("categories", toggleTable, "Categories");
  toggle.ariaPressed = String(state.categories);
  refill(byId("categories"), [toggle, ...swatches]);
}
