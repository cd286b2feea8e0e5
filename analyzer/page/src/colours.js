// What is drawn on a canvas cannot take its colours from the style sheet.

import { data, state } from "./state.js";

export const prefersDark = matchMedia("(prefers-color-scheme: dark)");
export const isDark = () => (state.theme ? state.theme === "dark" : prefersDark.matches);

const CATEGORY_HUES = [210, 28, 135, 265, 52, 355, 180, 90];

const LIGHT = { faint: "#66707c", rest: "#d9dde3" };
const DARK = { faint: "#97a1ad", rest: "#434b57" };
export const MATCH_COLOUR = "#e879d6";
/** Frames are light in both themes. */
export const LABEL_COLOUR = "#14171c";
export const inks = () => (isDark() ? DARK : LIGHT);

/** @type {Record<string, string | undefined>} */
const MODE_COLOURS = {
  user: "#4f9d69",
  firmware: "#7d8fd6",
  hypervisor: "#45a5b5",
  legacy: "#a98467",
};

/** @param {string} mode */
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

/** @param {string} text */
function hashed(text) {
  let hash = 2166136261;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return (hash >>> 0) / 2 ** 32;
}

/** @param {number} index */
export const categoryColour = (index, fade = 0) =>
  tint(CATEGORY_HUES[index % CATEGORY_HUES.length], 0.85, fade);

/**
 * By category if there are any, and otherwise by source folder, so that a subsystem is one colour.
 * @param {string} name
 * @param {number} frame
 */
export function frameColour(name, frame) {
  if (frame < 0 || name.startsWith("[")) return tint(215, 0.1, 13);
  const [recorded, file, line, isInlined] = data.frames[frame];
  const fade = 10 * isInlined + 4 * hashed(name);
  if (data.categories.length) {
    const key = data.names[recorded];
    const isListed = Object.hasOwn(data.categoryOf, key);
    return isListed ? categoryColour(data.categoryOf[key], fade) : tint(215, 0.12, fade + 4);
  }
  const folder = line ? data.files[file].replace(/[^/]*$/, "") : name;
  return tint(6 + 44 * hashed(folder), 1, fade);
}

/** Red grew and blue shrank, the deeper the more. @param {Sides<number>} weight */
export function changeColour({ now, base }) {
  if (now === base) return tint(215, 0.1, 13);
  const depth = Math.sqrt(Math.abs(now - base) / Math.max(now, base));
  return tint(now > base ? 4 : 214, 0.15 + 0.85 * depth, 16 - 13 * depth);
}
