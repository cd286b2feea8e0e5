// Numbers and names as text.

const GROUPED = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** @param {number} number */
export const grouped = (number) => GROUPED.format(number);

/** @param {number} number */
const compact = (number) => COMPACT.format(number).replace("B", "G");

/** @param {number} part @param {number} whole */
export const share = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

/** @param {number} micros */
export const seconds = (micros) => `${(micros / 1e6).toFixed(3)} s`;

/** @param {number} nanos */
export function duration(nanos) {
  const power = Math.min(Math.floor(Math.log10(Math.max(nanos, 1)) / 3), 3);
  return `${Number((nanos / 1000 ** power).toPrecision(3))} ${["ns", "µs", "ms", "s"][power]}`;
}

const isTime = (/** @type {string} */ unit) => unit === "nanoseconds";

/** A figure as text. Only a time gets a unit. @param {string} unit @param {number} value */
export const amount = (unit, value) => (isTime(unit) ? duration(value) : grouped(value));

/** Like `amount`, but rounded to a few characters. @param {string} unit @param {number} value */
export const briefAmount = (unit, value) => (isTime(unit) ? duration(value) : compact(value));

/** @param {string} unit @param {number} value */
export const amountWithUnit = (unit, value) =>
  isTime(unit) ? duration(value) : `${grouped(value)} ${unit}`;

/** @param {string} unit @param {number} value */
export const signed = (unit, value) =>
  value ? (value > 0 ? "+" : "-") + amount(unit, Math.abs(value)) : "0";

/** @param {Figure} figure */
export const differenceOf = ([base, current]) => current - base;

/** Whether the two sides differ by more than the error. @param {Figure} figure */
export const isSignificant = ([base, current, error]) => Math.abs(current - base) > error;

/** @param {Figure} figure */
export function relative([base, current]) {
  if (!base || !current) return base ? "removed" : "added";
  const percent = (100 * (current - base)) / base;
  return `${percent > 0 ? "+" : ""}${percent.toFixed(Math.abs(percent) < 0.1 ? 4 : 2)}%`;
}

/** @param {string} unit @param {Figure} figure */
export function change(unit, figure) {
  const [base, current] = figure;
  if (current === base) return "no change";
  const caveat = isSignificant(figure) ? "" : ", within the error";
  return `${amount(unit, base)} → ${amount(unit, current)} (${relative(figure)}${caveat})`;
}

/** A file's name without its folder, and a line number. @param {string} file @param {number} line */
export const fileAndLine = (file, line) => `${file.split("/").at(-1)}:${line}`;

/**
 * Shortens a name to fit, first by dropping leading path segments and then by truncating its end.
 * @param {string} name
 * @param {number} maxLength in characters
 */
export function shortenedName(name, maxLength) {
  let [rest, depth] = [name, 0];
  for (let at = 0; at < name.length && rest.length > maxLength; at++) {
    if (name[at] === "<") depth++;
    if (name[at] === ">") depth--;
    // A closure keeps its function's name, because `{closure#0}` alone says nothing.
    if (depth <= 0 && name.startsWith("::", at) && name[at + 2] !== "{") rest = name.slice(at + 2);
  }
  return rest.length > maxLength ? `${rest.slice(0, maxLength - 1)}…` : rest;
}

/** A benchmark's own profile calls all of itself the run. @param {Profile} profile @param {Tab} tab */
export const tabLabel = ({ benchmark }, { name }) =>
  benchmark && name === "run" ? `benchmark ${benchmark}` : name;

/** The cost of one unit, with enough digits to show a change of 0.1%. @param {number} value */
export const perUnit = (value) =>
  value >= 1000 || Number.isInteger(value) ? grouped(Math.round(value)) : value.toPrecision(4);
