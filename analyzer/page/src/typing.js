// The text fields. What the user types reaches the state after a pause, or on leaving the field.

import { byId, inputById } from "./dom.js";
import { state, update } from "./state.js";
import { regexError } from "./transforms.js";

const SEARCHES = ["search", "find"];
const FIELDS = /** @type {const} */ (["search", "find", "keep", "remove", "replace"]);
/** A transform recomputes every stack, so it waits for a pause in typing. */
const TYPING_PAUSE_MS = 200;

/**
 * The debounce timer of each field whose text is not in the state yet.
 * @type {Map<string, number>}
 */
const timers = new Map();

/** The field being typed in, plus the URL fragment after its last keystroke. */
let edit = "";

/** @param {string} field */
function cancelTimer(field) {
  clearTimeout(timers.get(field));
  timers.delete(field);
}

export function setUpTextFields() {
  for (const field of FIELDS) {
    const input = inputById(field);
    // All that is typed before Enter, or before leaving the field, is one browser history entry.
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
    // No `change` event fires if the text is the same on blur as it was on focus.
    input.addEventListener("blur", finish);
  }
  // Text that was typed before Back or Forward must not be written into the restored view.
  addEventListener("popstate", () => FIELDS.forEach(cancelTimer));
}

/** @param {typeof FIELDS[number]} field */
function errorIn(field) {
  const text = state[field];
  if (field !== "replace" || !text) return regexError(text);
  const cut = text.lastIndexOf("=");
  return cut > 0 ? regexError(text.slice(0, cut)) : "It needs a regex, then =, then the new text";
}

export function drawTextFields() {
  const messages = FIELDS.flatMap((field) => {
    const [input, error] = [inputById(field), errorIn(field)];
    if (!timers.has(field) && input.value !== state[field]) input.value = state[field];
    const isSearch = SEARCHES.includes(field);
    input.ariaInvalid = String(Boolean(error) && !isSearch);
    const effect = isSearch ? "taken as plain text" : "not applied";
    return error ? [`${input.ariaLabel}: ${error}, so it is ${effect}.`] : [];
  });
  byId("input-errors").textContent = messages.join(" ");
}
