/** The data that the analyzer writes into the page. A diff compares a base run with a current run. */
interface Page {
  /** The console's lines, which all events share. A diff has none. */
  console: [numberOrZero: number, text: string][];
  /** The table of benchmarks, if there are any. */
  suite: Suite | null;
  /** There is at least one event. The page opens on the first. */
  events: Data[];
  /** Empty unless the run traced calls or locks. */
  timed: Timed[];
  /** The tables of stacks, the heap and sizes. A diff has none. */
  memory: MemoryTable[];
  code: Code;
  /** Only a diff has a summary. */
  summary: Summary | null;
}

interface MemoryTable {
  headings: string[];
  /** This many columns come first and hold figures. The others hold text. */
  figures: number;
  rows: string[][];
  /** The file beside the page that has the table's flame graph. */
  graph: string | null;
}

/** The instructions of the functions that cost most. */
interface Code {
  /** The functions, in the order in which `instructions` lists their code. */
  functions: [hexadecimalAddress: string, instructionCount: number][];
  /** `line` is an index into `lines` plus 1, or 0 if the instruction has no source line. */
  instructions: [offset: number, text: string, line: number][];
  lines: [file: number, line: number, text: string, inlined: [name: string, callSite: string]][];
  files: string[];
}

/** A figure on both sides of a diff. A difference is significant only if it exceeds the error. */
type Figure = [base: number, current: number, error: number];

interface Summary {
  verdict: string;
  hasFailed: boolean;
  limits: [text: string, isBroken: boolean][];
  compared: [subject: string, base: string, current: string][];
  metrics: [name: string, figure: Figure][];
  /** The file name of the current run's own page, if that is in the same folder. */
  runPage: string | null;
}

/** One phase of a diff, with the figures of `diff.json`. */
interface TabChange {
  total: Figure;
  /** The weight of one sample on each side, or zero where there is no sampling error. */
  periods: [base: number, current: number];
  /** Whether own and self costs are exact counts instead of samples. */
  isExact: boolean;
  /** Whether the total varies between schedules, the fixed timings that a run is repeated with. */
  hasSchedules: boolean;
  /** Whether a side lacks stacks, in which case the graph has one frame for each function. */
  isFlat: boolean;
  /** Frames that weigh less than this are in `[other]`. */
  stackFloor: number;
  /** A side that is a saved baseline omits the functions that cost less than its floor. */
  floors: [base: number, current: number];
  /** The smallest counted change in a function that colours its frames. */
  minNotableChange: number;
  /** The functions whose totals differ by no more than they do between schedules. */
  scheduleSensitive: string[];
  functions: [name: string, figures: [own: Figure, self: Figure, total: Figure]][];
  /** The functions whose own cost changed most, largest first, each with its callers from the root. */
  causes: { name: string; callers: string[] }[];
  /** The calls that changed in number, and the functions that changed for each entry. */
  reasons: [blamed: string, text: string, path: string[]][];
  /** Each function's source lines, in file order. */
  lines: [name: string, lines: ChangedLine[]][];
}

type ChangedLine = [place: string, text: string, inlinedFunction: string, figure: Figure];

/** One row of timings: the calls of a traced function, or a lock's wait times or hold times. */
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
  /** The benchmark that this data holds alone, or empty. A benchmark has no console times or marks. */
  benchmark: string;
  /** The data of the event's benchmarks, as far as the page has room. */
  benchmarks: Data[];
  /** The event's name, such as `mmio`. It is empty in a diff of folded files. */
  event: string;
  title: string;
  facts: string[];
  warnings: string[];
  /** The unit of every weight, such as `instructions`. */
  unit: string;
  /** This is false if every occurrence is a sample, which makes the stacks exact. */
  isSampled: boolean;
  /** Whether each stack starts with a frame that names a group, such as a vCPU. */
  isGrouped: boolean;
  tabs: Tab[];
  mainTab: string;
  names: string[];
  files: string[];
  /** The fields of each `Frame`, packed into a tuple. */
  frames: [name: number, file: number, line: number, isInlined: number, instruction: number][];
  /** Every stack is a node of this tree. Node 0 is the root, and node `n` is stored at `n - 1`. */
  nodes: { parentDistance: number[]; frame: number[] };
  contexts: SampleContext[];
  /** The samples in time order, one array for each field. Equal samples may be merged into one. */
  samples: {
    /** Host times and console line indexes are delta-encoded. Both are empty in a diff. */
    micros: number[];
    consoleLine: number[];
    context: number[];
    node: number[];
    weight: number[];
  };
  /** The stacks of `--exact`, by function. They have no times, and their frames have no lines. */
  counted: { context: number[]; node: number[]; weight: number[]; phases: CountedPhase[] } | null;
  /** The counts of `--exact` by instruction, which have no callers, vCPUs, tasks or times. */
  counts: {
    phase: string[];
    module: number[];
    node: number[];
    weight: number[];
    /** How often the function was entered, or null if that is unknown. */
    entries: (number | null)[];
  } | null;
  /** Sample times are rounded down to a multiple of this step. */
  stepMicros: number;
  cpus: string[];
  tasks: string[];
  modules: string[];
  /** For each console line, the host time of the first sample after it. */
  consoleLineMicros: number[];
  marks: [name: string, micros: number][];
  categories: string[];
  categoryOf: Record<string, number>;
  /** Source text, by file and line. */
  sources: Record<number, Record<number, string> | undefined>;
}

/** The exact figures of a whole phase, or of the focus. */
interface CountedPhase {
  name: string;
  /** The counted stacks have the frames that weigh less than this in `[other]`. */
  floor: number;
  /** A function's total, or the cost beneath the calls of a frame's line or of its instruction. */
  totals: [frame: number, weight: number][];
  /** The part of a function's own cost that only waited. */
  waiting: [frame: number, weight: number][];
  calls: [callerFrame: number, calleeFrame: number, weight: number, count: number | null][];
}

/** A place in a function. `name` and `file` are indexes into the event's `names` and `files`. */
interface Frame {
  name: number;
  file: number;
  /** The source line, or 0 if it is unknown. */
  line: number;
  isInlined: boolean;
  /** An index into `Code.instructions`, or null if the page does not list the instruction. */
  instruction: number | null;
}

/** An event's data, unpacked for drawing. A path is a list of indexes into `frames`. */
interface Profile extends Omit<Data, "frames"> {
  frames: Frame[];
  /** The frame that stands for a stack whose frames were all dropped. */
  removedFrame: number;
  /** How many frames at a stack's root name a group instead of a function. */
  groupDepth: number;
  /** The frames of each distinct stack, root first, before any transform. */
  stackPaths: number[][];
  /** The frames of each exact count: its function, and the functions that are inlined there. */
  countedPaths: number[][];
  stackOfSample: Int32Array;
  stackOfCounted: Int32Array;
  microsOfSample: Float64Array;
  consoleLineOfSample: Float64Array;
  /** The host time at the timeline's right edge. */
  endMicros: number;
  /** The privilege levels that have samples. */
  modes: string[];
}

interface Tab {
  /** The amount that costs are divided by, and its unit. */
  units: [amount: number, unit: string] | null;
  name: string;
  total: number;
  note: string;
  /** A phase's host time. */
  span: Span | null;
  change: TabChange | null;
}

/** The phase, vCPU and other properties that many samples share. */
interface SampleContext {
  phase: string;
  cpu: number;
  task: number;
  module: number;
  mode: string;
  isFocused: boolean;
  isBase: boolean;
}

type Span = [first: number, last: number];

/** Every choice that the user made. The state is stored in the URL's fragment. */
interface State {
  /** The benchmark that is shown, or empty for the whole run. */
  benchmark: string;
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
  /** The zoom from before the graph was inverted or turned back. It still filters the stacks. */
  within: string[];
  search: string;
  /** The search in the console. */
  find: string;
  /** Whether the chosen function's instructions are shown instead of the graph. */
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

/** A value for each side of a diff. The page of a single run uses only `current`. */
interface Sides<T> {
  current: T;
  base: T;
}

/** The selected data, from which every panel is drawn. */
interface Shown {
  profile: Profile;
  tab: Tab;
  stacks: Stacks;
  /** For each sample, whether it passes every filter except the range of time or console lines. */
  isInScope: Uint8Array;
  /** For each sample, whether it is in scope and also in the range. */
  isSelected: Uint8Array;
  /** Each stack's selected weight. */
  weights: Sides<Float64Array>;
  /** Whether `weights` are those of the counted stacks, and the largest `floor` of their phases. */
  hasCountedStacks: boolean;
  floor: number;
  /** The selected samples' weights, even if `weights` were counted. */
  sampledWeights: Float64Array;
  /** The tab's exact figures, unless a selection or a transform makes them unfit. */
  wholePhases: CountedPhase[] | null;
  /** The sum of `weights`. */
  total: Sides<number>;
  /** The weights before the zoom, because the graph also shows the zoomed frame's callers. */
  unzoomed: Sides<Float64Array>;
  /** The longest prefixes of the state's `zoom` and `within` that have samples. */
  zoom: string[];
  within: string[];
  /** The result of `countWeights`, or null if exact counts cannot express the selection. */
  counted: Float64Array | null;
  /** The denominator of shares: the sum of `counted` if there is one, or else `total.current`. */
  whole: number;
  /** In a diff, whether the figures are those of the whole tab, which the analyzer has compared. */
  isWholeTab: boolean;
  /** Which functions and which stacks match the search, if there is one. */
  matches: { functions: Uint8Array; stacks: Uint8Array } | null;
}

/** A frame of the flame graph: the sorted stacks from `from` up to `to` pass through it. */
interface Box {
  parent: Box | null;
  /** The root has depth 0 and frame -1. */
  depth: number;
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
  /** The row's sort key. */
  rank: (row: number) => number;
}

interface Suite {
  headings: string[];
  /** A row has a cell for each heading. A cell with a link leads to the page of another case. */
  rows: {
    name: string;
    event: string;
    cells: [text: string, rank: number | null, className: string, link: string | null][];
  }[];
  /** The benchmark that the page opens on, or empty. */
  opened: string;
}
