/** What `src/output/page/data.rs` writes into the page. */
interface Page {
  /** The console's lines, which all events share. A diff has none. */
  console: [numberOrZero: number, text: string][];
  /** At least one. The first is shown at first. */
  events: Data[];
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
  /** Each stack starts with a frame that is a group, and no function. */
  isGrouped: boolean;
  tabs: Tab[];
  mainTab: string;
  names: string[];
  files: string[];
  frames: [name: number, file: number, lineOrZero: number, isInlined: number][];
  /** Every stack is a node of this tree. They count from 1, and 0 is the root. */
  nodes: [parent: number, frame: number][];
  tracks: Track[];
  /** Samples in time order. `micros` and `line` hold differences, and are empty in a diff. */
  ticks: { micros: number[]; line: number[]; track: number[]; node: number[]; weight: number[] };
  /** What times were rounded to. */
  stepMicros: number;
  lanes: string[];
  /** For each console line, the host time of the first sample after it. */
  lineMicros: number[];
  marks: [name: string, micros: number][];
  categories: string[];
  categoryOf: Record<string, number>;
  /** Text by file and line. */
  sources: Record<number, Record<number, string> | undefined>;
}

interface Tab {
  name: string;
  figure: string;
  note: string;
  tracks: number[];
  /** A phase's host time. */
  span: Span | null;
  /** Figures by function that stacks cannot give, and that hold only for the whole tab. Null is unknown. */
  extraHeadings: string[];
  extra: [name: string, figures: (number | null)[]][];
}

/** What ticks have in common. */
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
  /** Sorted. A function is an index into them. */
  names: string[];
  functionOf: Int32Array;
  /** Frames, root first. */
  paths: number[][];
}

/** One figure for the run, or the new run, and one for a diff's base. */
interface Sides<T> {
  now: T;
  base: T;
}

/** What every panel draws from. */
interface Shown {
  tab: Tab;
  stacks: Stacks;
  /** For each tick, whether it is selected. */
  isSelected: Uint8Array;
  /** By stack. */
  weights: Sides<Float64Array>;
  total: Sides<number>;
  /** By function and by stack, if there is a search. */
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
