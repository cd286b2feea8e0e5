// Keep, remove, rename and collapse, as `src/profile/transform.rs` does for the flags.

/** The most functions in a cycle that counts as recursion. */
const LONGEST_CYCLE = 16;

/**
 * `null` if the text is empty, or no regular expression.
 * @param {string} text
 */
export function pattern(text, flags = "") {
  try {
    return text ? new RegExp(text, flags) : null;
  } catch {
    return null;
  }
}

/**
 * `null` unless the rule is REGEX=TEXT.
 * @param {string} rule
 * @returns {((name: string) => string) | null}
 */
export function renamer(rule) {
  const cut = rule.lastIndexOf("=");
  const source = rule.slice(0, Math.max(cut, 0));
  // Left alone, `.*` would match a second time at the name's end, which it does not in the flag.
  const regex = pattern(source) && pattern(`(?!$)(?:${source})`, "g");
  if (!regex) return null;
  return (name) => {
    const renamed = name.replace(regex, rule.slice(cut + 1));
    return renamed.trim() ? renamed : name;
  };
}

/**
 * @param {State} chosen
 * @returns {(name: string) => boolean}
 */
export function keeper(chosen) {
  const [keep, remove] = [pattern(chosen.keep), pattern(chosen.remove)];
  return (name) => (!keep || keep.test(name)) && !remove?.test(name);
}

/**
 * If the path ends in the same calls twice over, drops the first of the two.
 * @param {number[]} path
 * @param {Int32Array} functionOf
 */
export function dropRepeat(path, functionOf) {
  const end = path.length;
  for (let cycle = 1; cycle <= LONGEST_CYCLE && 2 * cycle <= end; cycle++) {
    let at = end - 1;
    while (at >= end - cycle && functionOf[path[at]] === functionOf[path[at - cycle]]) at--;
    if (at < end - cycle) {
      path.splice(end - 2 * cycle, cycle);
      return;
    }
  }
}
