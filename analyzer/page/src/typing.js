// The text fields. What the reader types reaches the state after a pause, or on leaving the field.

import { byId, inputById } from "./dom.js";
import { state, update } from "./state.js";
import { patternFault } from "./transforms.js";

const SEARCHES = ["search", "find"];
const FIELDS = /** @type {const} */ (["search", "find", "keep", "remove", "replace"]);
/** A transform recomputes every stack, so it waits for a pause in typing. */
const TYPING_PAUSE_MS = 200;

/**
 * The timer of each field that holds text which the state does not have yet.
 * @type {Map<string, number>}
 */
const timers = new Map();

/** The field that is being typed in, and the view that its last key led to. */
let edit = "";

/** @param {string} field */
function cancelTimer(field) {
  clearTimeout(timers.get(field));
  timers.delete(field);
}

export function setUpTextFields() {
  for (const field of FIELDS) {
    const input = inputById(field);
    // All that is typed before Enter, or before leaving the field, is one step for Back.
    const apply = () => {
      cancelTimer(field);
      if (input.value === state[field]) return;
      update({ [field]: input.value }, edit === field + location.hash ? "replace" : "push");
      edit = field + location.hash;
    };
    const finish = () => {
      apply();
      edit = "";
    };
    input.addEventListener("input", () => {
      cancelTimer(field);
      timers.set(field, setTimeout(apply, SEARCHES.includes(field) ? 0 : TYPING_PAUSE_MS));
    });
    input.addEventListener("change", finish);
    // A field that is left with the text that it started with reports no change.
    input.addEventListener("blur", finish);
  }
  // Text that was typed before Back or Forward must not be written into the view they lead to.
  addEventListener("popstate", () => FIELDS.forEach(cancelTimer));
}

/** @param {typeof FIELDS[number]} field */
function faultIn(field) {
  const text = state[field];
  if (field !== "replace" || !text) return patternFault(text);
  const cut = text.lastIndexOf("=");
  return cut > 0 ? patternFault(text.slice(0, cut)) : "It needs a regex, then =, then the new text";
}

export function drawTextFields() {
  const faults = FIELDS.flatMap((field) => {
    const [input, fault] = [inputById(field), faultIn(field)];
    if (!timers.has(field) && input.value !== state[field]) input.value = state[field];
    const isSearch = SEARCHES.includes(field);
    input.ariaInvalid = String(Boolean(fault) && !isSearch);
    return fault
      ? [
          `${input.ariaLabel}: ${fault}, so it is ${isSearch ? "taken as plain text" : "not applied"}.`,
        ]
      : [];
  });
  byId("faults").textContent = faults.join(" ");
}
