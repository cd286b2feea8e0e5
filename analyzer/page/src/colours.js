// The colours of the flame graph and the timeline, which are canvases and so cannot use CSS.

import { state } from "./state.js";

export const prefersDark = matchMedia("(prefers-color-scheme: dark)");
export const isDark = () => (state.theme ? state.theme === "dark" : prefersDark.matches);

const CATEGORY_HUES = [210, 28, 135, 265, 52, 355, 180, 90];

const LIGHT = { faint: "#66707c", unselected: "#d9dde3" };
const DARK = { faint: "#97a1ad", unselected: "#434b57" };
export const MATCH_COLOUR = "#e879d6";
/** Labels are dark in both themes, because frames are light in both. */
export const LABEL_COLOUR = "#14171c";
export const greys = () => (isDark() ? DARK : LIGHT);

/** @type {Record<string, string | undefined>} */
const MODE_COLOURS = {
  user: "#4f9d69",
  firmware: "#7d8fd6",
  hypervisor: "#45a5b5",
  legacy: "#a98467",
};

/** The colour of a privilege level. The kernel's is the fallback. @param {string} mode */
export const modeColour = (mode) => MODE_COLOURS[mode] ?? "#e58a3c";

/**
 * @param {number} hue
 * @param {number} strength from 0, which is grey, to 1
 * @param {number} fade towards the background, in points of lightness
 */
function tint(hue, strength, fade = 0) {
  return isDark()
    ? `hsl(${hue} ${strength * (68 - fade * 1.6)}% ${59 + fade}%)`
    : `hsl(${hue} ${strength * 86}% ${72 + fade}%)`;
}

/** The FNV-1a hash of a text, scaled to lie from 0 to 1. @param {string} text */
function hashToUnit(text) {
  let hash = 2166136261;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return (hash >>> 0) / 2 ** 32;
}

/** @param {number} index */
export const categoryColour = (index, fade = 0) =>
  tint(CATEGORY_HUES[index % CATEGORY_HUES.length], 0.85, fade);

/**
 * A frame is coloured by its category if the run has categories, and otherwise by its source
 * folder, so that a subsystem has one colour.
 * @param {Profile} profile
 * @param {string} name
 * @param {number} frame
 */
export function frameColour(profile, name, frame) {
  if (frame < 0 || name.startsWith("[")) return tint(215, 0.1, 13);
  const { name: originalName, file, line, isInlined } = profile.frames[frame];
  const fade = (isInlined ? 10 : 0) + 4 * hashToUnit(name);
  if (profile.categories.length) {
    const key = profile.names[originalName];
    const isListed = Object.hasOwn(profile.categoryOf, key);
    return isListed ? categoryColour(profile.categoryOf[key], fade) : tint(215, 0.12, fade + 4);
  }
  const folder = line ? profile.files[file].replace(/[^/]*$/, "") : name;
  return tint(6 + 44 * hashToUnit(folder), 1, fade);
}

/**
 * A frame that grew is red, one that shrank is blue, and one within the error is grey.
 * @param {number} trend from -1 to 1; the larger it is, the deeper the colour
 */
export function changeColour(trend) {
  if (!trend) return tint(215, 0.1, 13);
  const depth = Math.abs(trend);
  return tint(trend > 0 ? 4 : 214, 0.55 + 0.45 * depth, 17 - 26 * depth);
}
