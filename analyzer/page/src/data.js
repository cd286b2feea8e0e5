// What the analyzer wrote into the page.

import { byId } from "./dom.js";

/** @type {Page} */
export const page = JSON.parse(byId("data").textContent ?? "");

/** A page compares two runs in all of its events, or in none. */
export const { isDiff } = page.events[0];
