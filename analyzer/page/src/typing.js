// The text fields. What the reader types reaches the state after a pause, or when they leave.

import { inputById } from "./dom.js";
import { state, update } from "./state.js";
import { pattern, renamer } from "./transforms.js";

const FIELDS = /** @type {const} */ (["search", "keep", "remove", "replace"]);
/** A transform recomputes every stack, so it waits for a pause in typing. */
const TYPING_PAUSE_MS = 200;

/**
 * The timer of each field that holds text which the state does not have yet.
 * @type {Map<string, number>}
 */
const timers = new Map();

/** @param {string} field */
function cancelTimer(field) {
  clearTimeout(timers.get(field));
  timers.delete(field);
}

export function setUpTextFields() {
  for (const field of FIELDS) {
    const input = inputById(field);
    const apply = () => {
      cancelTimer(field);
      if (input.value !== state[field]) update({ [field]: input.value }, "replace");
    };
    input.addEventListener("input", () => {
      cancelTimer(field);
      timers.set(field, setTimeout(apply, field === "search" ? 0 : TYPING_PAUSE_MS));
    });
    input.addEventListener("change", apply);
    // A field that is left with the text that it started with reports no change.
    input.addEventListener("blur", apply);
  }
  // Text that was typed before Back or Forward must not be written into the view they lead to.
  addEventListener("popstate", () => FIELDS.forEach(cancelTimer));
}

export function drawTextFields() {
  for (const field of FIELDS) {
    const [input, text] = [inputById(field), state[field]];
    if (!timers.has(field) && input.value !== text) input.value = text;
    const isValid = field === "search" || (field === "replace" ? renamer(text) : pattern(text));
    input.ariaInvalid = String(Boolean(text && !isValid));
  }
}
