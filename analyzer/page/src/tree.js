// The call tree. The stacks are sorted by their frames' names, so those that pass through one frame
// are neighbours, and the frame's weight is a difference of two running sums. A new selection
// therefore needs only new sums, and only frames that are wide enough to see are ever visited.

import { lastResultCache } from "./dom.js";

const cachedOrder = lastResultCache();

/** @param {Stacks} stacks @param {number} groupDepth @param {boolean} inverted */
function sortedPaths({ paths, functionOf }, groupDepth, inverted) {
  const invert = (/** @type {number[]} */ path) =>
    path.slice(0, groupDepth).concat(path.slice(groupDepth).reverse());
  const rows = inverted ? paths.map(invert) : paths;
  const order = [...rows.keys()].sort((left, right) => {
    const [a, b] = [rows[left], rows[right]];
    for (let depth = 0; depth < a.length && depth < b.length; depth++) {
      const difference = functionOf[a[depth]] - functionOf[b[depth]];
      if (difference) return difference;
    }
    return a.length - b.length;
  });
  return { order, rows: order.map((stack) => rows[stack]) };
}

export class Tree {
  /** @param {Shown} shown @param {boolean} inverted @param {boolean} baseWidths */
  constructor({ profile, stacks, unzoomed }, inverted, baseWidths) {
    const { order, rows } = cachedOrder([stacks, inverted], () =>
      sortedPaths(stacks, profile.groupDepth, inverted),
    );
    const [current, base] = [unzoomed.current, unzoomed.base].map((side) => {
      const sums = new Float64Array(order.length + 1);
      order.forEach((stack, index) => (sums[index + 1] = sums[index] + side[stack]));
      return sums;
    });
    this.stacks = stacks;
    this.rows = rows;
    this.sums = { current, base };
    /** The weight to the left of each sorted stack. */
    this.offsets = baseWidths ? base : current;
    /** @type {Box} */
    this.root = { parent: null, depth: 0, frame: -1, from: 0, to: rows.length };
  }

  /** @param {Box} box */
  name(box) {
    return box.parent ? this.stacks.names[this.stacks.functionOf[box.frame]] : "all";
  }

  /** @param {Box} box */
  width(box) {
    return this.offsets[box.to] - this.offsets[box.from];
  }

  /** @param {Box} box @returns {Sides<number>} */
  weight({ from, to }) {
    const { current, base } = this.sums;
    return { current: current[to] - current[from], base: base[to] - base[from] };
  }

  /** A frame's callees, without those that have no width. @param {Box} parent */
  children(parent) {
    const { rows, offsets } = this;
    const { functionOf } = this.stacks;
    const { depth } = parent;
    /** @type {Box[]} */
    const boxes = [];
    for (let from = parent.from; from < parent.to; from++) {
      if (rows[from].length <= depth || offsets[from + 1] === offsets[from]) continue;
      const frame = rows[from][depth];
      const rank = (/** @type {number} */ row) => functionOf[rows[row][depth]] ?? -1;
      const first = firstWhere(parent.from, from, (row) => rank(row) >= functionOf[frame]);
      const to = firstWhere(from, parent.to, (row) => rank(row) > functionOf[frame]);
      boxes.push({ parent, depth: depth + 1, frame, from: first, to });
      from = to - 1;
    }
    return boxes;
  }

  /**
   * Follows a path of names from the root, and returns the deepest frame that matches.
   * @param {string[]} path
   */
  find(path) {
    let box = this.root;
    for (const name of path) {
      const child = this.children(box).find((each) => this.name(each) === name);
      if (!child) break;
      box = child;
    }
    return box;
  }

  /** @param {Box} box */
  path(box) {
    const names = [];
    for (let at = box; at.parent; at = at.parent) names.push(this.name(at));
    return names.reverse();
  }
}

/**
 * A binary search for the first index from `low` for which `test` is true, or else `high`.
 * @param {number} low
 * @param {number} high
 * @param {(at: number) => boolean} test
 */
export function firstWhere(low, high, test) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
