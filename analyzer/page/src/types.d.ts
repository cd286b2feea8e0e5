/** What the analyzer writes into the page. */
interface Page {
  /** The console's lines, which all events share. A diff has none. */
  console: [numberOrZero: number, text: string][];
  /** At least one. The first is shown at first. */
  events: Data[];
  /** Empty unless the run traced calls or locks. */
  timed: Timed[];
}

/** The calls of a traced function with one key, or the waits for a lock, or its holds. */
interface Timed {
  /** The name of the tab that they are in. */
  tab: string;
  label: string;
  count: number;
  unfinished: number;
  instructions: Spread;
  /** In nanoseconds. */
  elapsed: Spread;
  slowest: SlowCall[];
}

interface Spread {
  total: number;
  min: number;
  max: number;
  /** A lock has none, and no bars. */
  percentiles: [median: number, p99: number] | null;
  /** How many fall into each step of a logarithmic scale from `min` to `max`. */
  bars: number[];
}

interface SlowCall {
  instructions: number;
  elapsed: number;
  /** Its host time. */
  span: Span;
  /** The number of the console line that it follows. */
  line: number;
  task: string | null;
  /** Root first. */
  stack: string[];
}

/** One event's profile, or its comparison between two runs. */
interface Data {
  /** The event's name, such as `mmio`. It is empty in a diff of folded files. */
  event: string;
  title: string;
  facts: string[];
  warnings: string[];
  /** What weights count. */
  unit: string;
  isDiff: boolean;
  /** Whether each stack starts with a frame that names a group, such as a vCPU. */
  isGrouped: boolean;
  tabs: Tab[];
  mainTab: string;
  names: string[];
  files: string[];
  frames: [name: number, file: number, lineOrZero: number, isInlined: number][];
  /** Every stack is a node of this tree. Nodes count from 1, and 0 is the root. */
  nodes: [parent: number, frame: number][];
  tracks: Track[];
  /**
   * A tick is one sample, or several equal ones that were merged. Ticks are in time order.
   * `micros` and `line` hold the difference from the tick before, and are empty in a diff.
   */
  ticks: { micros: number[]; line: number[]; track: number[]; node: number[]; weight: number[] };
  /** Times are rounded down to a multiple of this. */
  stepMicros: number;
  lanes: string[];
  /** For each console line, the host time of the first sample after it. */
  lineMicros: number[];
  marks: [name: string, micros: number][];
  categories: string[];
  categoryOf: Record<string, number>;
  /** Source text, by file and line. */
  sources: Record<number, Record<number, string> | undefined>;
}

/** An event's data, unpacked for drawing. */
interface Profile extends Data {
  /** The frame that stands for a stack whose frames were all dropped. */
  removedFrame: number;
  /** How many frames at a stack's root name a group instead of a function. */
  groupDepth: number;
  /** The frames of each distinct stack, root first, before any transform. */
  recordedPaths: number[][];
  stackOfTick: Int32Array;
  microsOfTick: Float64Array;
  lineOfTick: Float64Array;
  /** The host time at the timeline's right edge. */
  endMicros: number;
  /** The privilege levels that have samples. */
  modes: string[];
}

interface Tab {
  name: string;
  figure: string;
  note: string;
  tracks: number[];
  /** A phase's host time. */
  span: Span | null;
  /** More columns for the table, such as exact counts. They hold only for the whole tab. */
  extraHeadings: string[];
  /** Each function's figures in those columns. Null is unknown. */
  extra: [name: string, figures: (number | null)[]][];
}

/** The phase, vCPU and other properties that many ticks share. */
interface Track {
  part: string;
  lane: number;
  mode: string;
  isFocused: boolean;
  isBase: boolean;
}

type Span = [first: number, last: number];

/** All that the reader chose. It is kept in the URL's fragment. */
interface State {
  event: string;
  tab: string;
  /** Indexes of console lines, with both ends included. */
  lines: Span | null;
  time: Span | null;
  /** The names from the root to the frame that fills the width. */
  zoom: string[];
  search: string;
  inverted: boolean;
  baseWidths: boolean;
  /** The function whose details are shown. */
  chosen: string;
  /** The label of the calls whose slowest are shown. */
  calls: string;
  sort: string;
  ascending: boolean;
  keep: string;
  remove: string;
  replace: string;
  collapse: boolean;
  theme: string;
}

/** The distinct stacks, transformed. */
interface Stacks {
  /** The functions' names, sorted. A function is an index into them. */
  names: string[];
  /** Each frame's function. */
  functionOf: Int32Array;
  /** Each stack's frames, root first. */
  paths: number[][];
}

/** One figure for the run, or the new run, and one for a diff's base. */
interface Sides<T> {
  now: T;
  base: T;
}

/** What every panel draws from. */
interface Shown {
  profile: Profile;
  tab: Tab;
  stacks: Stacks;
  /** For each tick, whether it is selected. */
  isSelected: Uint8Array;
  /** Each stack's selected weight. */
  weights: Sides<Float64Array>;
  total: Sides<number>;
  /** Which functions and which stacks match the search, if there is one. */
  matches: { functions: Uint8Array; stacks: Uint8Array } | null;
}

/** A frame of the flame graph: the sorted stacks from `from` up to `to` pass through it. */
interface Box {
  parent: Box | null;
  /** The root's is 0. */
  depth: number;
  /** The root's is -1. */
  frame: number;
  from: number;
  to: number;
}
