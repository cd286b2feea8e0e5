// Numbers and names as text.

const GROUPED = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

/** @param {number} number */
export const grouped = (number) => GROUPED.format(number);

/** @param {number} number */
export const compact = (number) => COMPACT.format(number).replace("B", "G");

/** @param {number} number */
export const signed = (number) => (number > 0 ? "+" : "") + grouped(number);

/** @param {number} part @param {number} whole */
export const share = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

/** @param {number} micros */
export const seconds = (micros) => `${(micros / 1e6).toFixed(3)} s`;

/** @param {number} nanos */
export function duration(nanos) {
  const power = Math.min(Math.floor(Math.log10(Math.max(nanos, 1)) / 3), 3);
  return `${Number((nanos / 1000 ** power).toPrecision(3))} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {Sides<number>} figure */
export function change({ now, base }) {
  if (now === base) return "no change";
  const relative = !base ? "added" : !now ? "removed" : share(now - base, base);
  return `${grouped(base)} → ${grouped(now)} (${base && now > base ? "+" : ""}${relative})`;
}

/**
 * Shortens a name to fit. It drops leading path segments first, and only then cuts the end.
 * @param {string} name
 * @param {number} room in characters
 */
export function fitted(name, room) {
  let [rest, depth] = [name, 0];
  for (let at = 0; at < name.length && rest.length > room; at++) {
    if (name[at] === "<") depth++;
    if (name[at] === ">") depth--;
    // A closure keeps its function's name, because `{closure#0}` alone says nothing.
    if (depth <= 0 && name.startsWith("::", at) && name[at + 2] !== "{") rest = name.slice(at + 2);
  }
  return rest.length > room ? `${rest.slice(0, room - 1)}…` : rest;
}
