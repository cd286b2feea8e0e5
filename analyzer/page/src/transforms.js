// The transforms, which must do what the analyzer's --keep, --remove, --replace and
// --collapse-recursion do.

/** The most functions in a cycle that counts as recursion. */
const LONGEST_CYCLE = 16;

/**
 * Compiles a regex. The result is `null` if the text is empty or invalid.
 * @param {string} text
 */
function pattern(text, flags = "") {
  try {
    return text ? new RegExp(text, flags) : null;
  } catch {
    return null;
  }
}

/**
 * Makes a search's test, which ignores case unless there is a capital. A bad regex is plain text.
 * @param {string} search
 * @returns {(text: string) => boolean}
 */
export function searchMatcher(search) {
  const regex = pattern(search, /[A-Z]/.test(search) ? "" : "i");
  return (text) => text === search || (regex ? regex.test(text) : text.includes(search));
}

/**
 * The browser's error message for a regex, or nothing if the regex is valid.
 * @param {string} text
 */
export function regexError(text) {
  try {
    new RegExp(text);
    return "";
  } catch (error) {
    return String(error).split(": ").at(-1) ?? "";
  }
}

/**
 * Makes the function that renames frames by a rule. The result is `null` unless the rule is REGEX=TEXT.
 * @param {string} rule
 * @returns {((name: string) => string) | null}
 */
export function renamer(rule) {
  const cut = rule.lastIndexOf("=");
  const source = rule.slice(0, Math.max(cut, 0));
  // Without `(?!$)`, `.*` would match again at the name's end, which it does not with --replace.
  const regex = pattern(source) && pattern(`(?!$)(?:${source})`, "g");
  if (!regex) return null;
  return (name) => {
    const renamed = name.replace(regex, rule.slice(cut + 1));
    return renamed.trim() ? renamed : name;
  };
}

/**
 * Makes a test of whether a function's frames survive the keep and remove patterns.
 * @param {Pick<State, "keep" | "remove">} chosen
 * @returns {(name: string) => boolean}
 */
export function frameFilter(chosen) {
  const [keep, remove] = [pattern(chosen.keep), pattern(chosen.remove)];
  return (name) => (!keep || keep.test(name)) && !remove?.test(name);
}

/**
 * If the path ends in a repeated sequence of calls, as `m;a;b;a;b` does, drops the first repetition.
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
