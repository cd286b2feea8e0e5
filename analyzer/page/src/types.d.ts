/** What the analyzer writes into the page. */
interface Page {
  /** The console's lines, which all events share. A diff has none. */
  console: [numberOrZero: number, text: string][];
  /** There is at least one event. The page opens on the first. */
  events: Data[];
  /** Empty unless the run traced calls or locks. */
  timed: Timed[];
  code: Code;
  /** Only a diff has a summary. */
  summary: Summary | null;
}

/** The instructions of the functions that cost most. */
interface Code {
  /** The functions, in the order in which `instructions` lists their code. */
  functions: [hexadecimalAddress: string, instructionCount: number][];
  /** `line` counts from 1 in `lines`, and is 0 where there is none. */
  instructions: [offset: number, text: string, line: number][];
  lines: [file: number, line: number, text: string, inlined: [name: string, from: string]][];
  files: string[];
}

/** A figure on both sides of a diff. A difference is significant only if it exceeds the error. */
type Figure = [base: number, now: number, error: number];

interface Summary {
  verdict: string;
  hasFailed: boolean;
  limits: [text: string, isBroken: boolean][];
  compared: [subject: string, base: string, now: string][];
  metrics: [name: string, figure: Figure][];
  /** The new run's own page, if it lies beside this one. */
  runPage: string | null;
}

/** One phase of a diff, with the figures of `diff.json`. */
interface TabChange {
  total: Figure;
  /** What one sample weighs on each side, or zero where there is no sampling error. */
  periods: [base: number, now: number];
  /** Whether own and self costs were counted. */
  isExact: boolean;
  hasSchedules: boolean;
  /** A side has no stacks, so the graph has one frame for each function. */
  isFlat: boolean;
  /** Frames that weigh less than this are in `[other]`. */
  stackFloor: number;
  /** A baseline leaves out the functions that cost less than this. */
  floors: [base: number, now: number];
  /** A smaller change in a function gives its frames no colour. */
  leastNotable: number;
  /** The functions whose totals differ by no more than they do between schedules. */
  unsteady: string[];
  functions: [name: string, figures: [own: Figure, self: Figure, total: Figure]][];
  /** The functions whose own cost changed most, largest first, each with its callers from the root. */
  causes: { name: string; callers: string[] }[];
  /** Each function's lines, in the order of the source. */
  lines: [name: string, lines: ChangedLine[]][];
}

type ChangedLine = [place: string, text: string, inlinedFunction: string, figure: Figure];

/** The calls of a traced function with one key, or the waits for a lock, or its holds. */
interface Timed {
  /** The name of the tab that shows this row. */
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
  /** A lock has no percentiles and no bars. */
  percentiles: [median: number, p99: number] | null;
  /** How many values fall into each step of a logarithmic scale from `min` to `max`. */
  bars: number[];
}

interface SlowCall {
  instructions: number;
  elapsed: number;
  /** The call's start and end in host time. */
  span: Span;
  /** The number of the last console line before the call. */
  line: number;
  task: string | null;
  /** The names of the call's stack, root first. */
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
  /** This is false if every occurrence is a sample, which makes the stacks exact. */
  isSampled: boolean;
  /** Whether each stack starts with a frame that names a group, such as a vCPU. */
  isGrouped: boolean;
  tabs: Tab[];
  mainTab: string;
  names: string[];
  files: string[];
  /** `instruction` counts from 1 in the page's code, and is 0 for an instruction that is not listed. */
  frames: [
    name: number,
    file: number,
    lineOrZero: number,
    isInlined: number,
    instruction: number,
  ][];
  /**
   * Every stack is a node of this tree. Nodes count from 1, and 0 is the root. A node's parent is
   * `back` places before it.
   */
  nodes: { back: number[]; frame: number[] };
  tracks: Track[];
  /**
   * A tick is one sample, or several equal ones that were merged. Ticks are in time order.
   * `micros` and `line` hold the difference from the tick before, and are empty in a diff.
   */
  ticks: { micros: number[]; line: number[]; track: number[]; node: number[]; weight: number[] };
  /** Exact counts, which know no callers, vCPUs, tasks or times. Null entries are unknown. */
  counts: {
    part: string[];
    module: number[];
    node: number[];
    weight: number[];
    entries: (number | null)[];
  } | null;
  /** Times are rounded down to a multiple of this. */
  stepMicros: number;
  lanes: string[];
  tasks: string[];
  modules: string[];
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
  /** The frames of each exact count: its function, and the functions that are inlined there. */
  countedPaths: number[][];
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
  total: number;
  note: string;
  /** A phase's host time. */
  span: Span | null;
  change: TabChange | null;
}

/** The phase, vCPU and other properties that many ticks share. */
interface Track {
  part: string;
  lane: number;
  task: number;
  module: number;
  mode: string;
  isFocused: boolean;
  isBase: boolean;
}

type Span = [first: number, last: number];

/** All that the reader chose. It is kept in the URL's fragment. */
interface State {
  event: string;
  tab: string;
  /** The names of the one vCPU, task and module that are shown. An empty name shows all. */
  cpu: string;
  task: string;
  module: string;
  /** Indexes of console lines, with both ends included. */
  lines: Span | null;
  time: Span | null;
  /** The names from the root to the frame that fills the width. */
  zoom: string[];
  /** The zoom that was made with the graph the other way up. It still selects its stacks. */
  within: string[];
  search: string;
  /** The search in the console. */
  find: string;
  /** Whether the chosen function's instructions stand in place of the graph. */
  code: boolean;
  /** Whether the table lists categories in place of functions. */
  categories: boolean;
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
  countedPaths: number[][];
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
  /** For each tick, whether it passes every filter but the time or lines, and whether it passes all. */
  isInScope: Uint8Array;
  isSelected: Uint8Array;
  /** Each stack's selected weight. */
  weights: Sides<Float64Array>;
  /** The sum of `weights`. */
  total: Sides<number>;
  /** The weights before the zoom, because the graph also shows the zoomed frame's callers. */
  unzoomed: Sides<Float64Array>;
  /** The parts of `zoom` and `within` that have samples. */
  zoom: string[];
  within: string[];
  /** Each count's selected weight, unless the selection is finer than counts are. */
  counted: Float64Array | null;
  /** The counted total if there is one, and else the sampled. */
  whole: number;
  /** In a diff, whether the figures are those of the whole tab, which were compared beforehand. */
  isWholeTab: boolean;
  /** Which functions and which stacks match the search, if there is one. */
  matches: { functions: Uint8Array; stacks: Uint8Array } | null;
}

/** A frame of the flame graph: the sorted stacks from `from` up to `to` pass through it. */
interface Box {
  parent: Box | null;
  /** The root's depth is 0. */
  depth: number;
  /** The root's frame is -1. */
  frame: number;
  from: number;
  to: number;
}

/** A column of figures in a table. */
interface Column {
  heading: string;
  /** How the column's figures were measured. */
  method: "counted" | "sampled" | "";
  cell: (row: number) => HTMLElement;
  /** What rows are sorted by. */
  rank: (row: number) => number;
}
