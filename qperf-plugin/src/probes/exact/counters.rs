//! One thread's counters. Each counts the runs of one segment beneath one call path, in one context.
//!
//! The thread counts without a lock, and any thread may read the counts while it does.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{
    AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::Relaxed, Ordering::SeqCst,
};

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::cache::Level;
use qperf_format::recording::{Agreement, PathId};

use super::agreement::Checks;
use super::contexts::ContextId;
use super::segments::Segment;
use crate::hash::QuickMap;
use crate::qemu::zeroed_table;
use crate::sync::lock;

/// When a thread has this many counters, they are written out and made anew.
const CAPACITY: usize = 1 << 21;

/// This many consecutive counters share a flag which says that one of them has run.
const GROUP: usize = 64;

pub type CounterId = u32;
/// A counter without links, which counts nothing.
pub const NO_COUNTER: CounterId = 0;

// The columns of a counter. A link has a key in its high half, and a counter in its low half.
const RUNS: usize = 0;
const LINKS: [usize; 2] = [1, 2];
const PATH: usize = 3;

/// What a counter counts.
#[derive(Clone, Copy)]
pub struct Subject {
    pub context: ContextId,
    pub path: PathId,
    /// The runs that enter a function have a counter of their own, for the path whose step led there.
    pub entered_by: Option<PathId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Runs,
    Calls,
    Misses(Level),
}

/// A count for each of some consecutive instructions, or for calls that led to the first of them.
pub struct Tally {
    pub source: Source,
    pub context: ContextId,
    pub path: PathId,
    pub start: Location,
    pub mode: Mode,
    pub sizes: &'static [u8],
    pub count: u64,
}

pub struct Counters {
    rows: &'static [[AtomicU64; 4]; CAPACITY],
    /// The flag of each group. A suite has its counts taken thousands of times, and most of them stand still.
    has_run: [AtomicBool; CAPACITY / GROUP],
    /// The counter of the segment that started last.
    running: AtomicU32,
    /// How many of that segment's instructions have not started. Translated code keeps this up to date.
    pub unstarted: &'static AtomicU8,
    pub table: Mutex<Table>,
}

#[derive(Default)]
pub struct Table {
    /// By path, the counter for each context, step of entry and segment. The guest stays on one path
    /// for a while, so these small maps miss the host's caches far less than one large map does.
    ids: Vec<QuickMap<(ContextId, PathId, u32), CounterId>>,
    /// By counter, less one: what it counts, and how many of its runs were written.
    subjects: Vec<(Subject, &'static Segment, u64)>,
    /// How often a counter's segment was left early, by the number of instructions that did not start.
    early_exits: BTreeMap<(CounterId, u8), i64>,
    misses: QuickMap<(CounterId, Location), [u64; 4]>,
    pub checks: Checks,
}

impl Counters {
    pub fn new(unstarted: &'static AtomicU8) -> Self {
        Self {
            rows: zeroed_table(),
            has_run: [const { AtomicBool::new(false) }; CAPACITY / GROUP],
            running: NO_COUNTER.into(),
            unstarted,
            table: Mutex::default(),
        }
    }

    #[inline(always)]
    fn row(&self, id: CounterId) -> &[AtomicU64; 4] {
        &self.rows[id as usize % CAPACITY]
    }

    /// The counter that `from` links to under this key, or [`NO_COUNTER`].
    #[inline(always)]
    pub fn linked(&self, from: CounterId, key: u32) -> CounterId {
        let [first, second] = LINKS.map(|column| self.row(from)[column].load(Relaxed));
        let or_else = |link: u64, other| {
            std::hint::select_unpredictable((link >> 32) as u32 == key, link as u32, other)
        };
        or_else(first, or_else(second, NO_COUNTER))
    }

    /// Adds a link, in place of the older of two. Says whether the counter had two already.
    pub fn link(&self, from: CounterId, key: u32, to: CounterId) -> bool {
        let [first, second] = LINKS.map(|column| &self.row(from)[column]);
        let was_full = second.load(Relaxed) != 0;
        if self.linked(from, key) != to {
            second.store(first.load(Relaxed), Relaxed);
            first.store(u64::from(key) << 32 | u64::from(to), Relaxed);
        }
        was_full
    }

    /// Counts a run of the counter's segment, of which `unstarted` instructions may not follow.
    #[inline(always)]
    pub fn count(&self, id: CounterId, unstarted: u8) {
        let runs = &self.row(id)[RUNS];
        runs.store(runs.load(Relaxed) + 1, Relaxed);
        self.has_run[id as usize % CAPACITY / GROUP].store(true, Relaxed);
        self.running.store(id, Relaxed);
        self.unstarted.store(unstarted, Relaxed);
    }

    #[inline(always)]
    pub fn path(&self, id: CounterId) -> PathId {
        self.row(id)[PATH].load(Relaxed) as PathId
    }

    pub fn running(&self) -> CounterId {
        self.running.load(Relaxed)
    }

    /// Called once the running segment is over. Returns how many of its instructions did not start.
    pub fn finish_segment(&self) -> u8 {
        let unstarted = self.unstarted.load(Relaxed);
        if unstarted > 0 {
            let mut table = lock(&self.table);
            *table.early_exits.entry((self.running(), unstarted)).or_default() += 1;
            self.unstarted.store(0, Relaxed);
        }
        unstarted
    }

    /// Finds or makes a counter. Gives `None` if there is no room for another.
    pub fn find(&self, subject: Subject, segment: &'static Segment) -> Option<CounterId> {
        let Table { ids, subjects, .. } = &mut *lock(&self.table);
        (subjects.len() + 1 < CAPACITY).then(|| {
            let Subject { context, path, entered_by } = subject;
            ids.resize_with(ids.len().max(path as usize + 1), QuickMap::default);
            let key = (context, entered_by.unwrap_or(PathId::MAX), segment.id);
            *ids[path as usize].entry(key).or_insert_with(|| {
                subjects.push((subject, segment, 0));
                let id = subjects.len() as CounterId;
                for (column, cell) in self.row(id).iter().enumerate() {
                    cell.store(if column == PATH { path.into() } else { 0 }, Relaxed);
                }
                id
            })
        })
    }

    /// Drops all counters. Their counts must have been taken.
    pub fn clear(&self) {
        let mut table = lock(&self.table);
        table.ids.clear();
        table.subjects.clear();
        self.running.store(NO_COUNTER, Relaxed);
    }

    pub fn count_miss(&self, level: Level, location: Location) {
        lock(&self.table).misses.entry((self.running(), location)).or_default()[level as usize] +=
            1;
    }

    /// Passes on what was counted since the last call. Unless this `is_thorough`, the last count of a
    /// thread that is running may be left for later.
    pub fn take(&self, is_thorough: bool, agreement: &mut Agreement, add: &mut impl FnMut(Tally)) {
        let Table { subjects, early_exits, misses, checks, .. } = &mut *lock(&self.table);
        checks.take(agreement);
        // The running segment counts as left early for now, which the next call takes back.
        let running = Some((self.running(), self.unstarted.load(Relaxed))).filter(|it| it.1 > 0);
        let mut exits =
            std::mem::replace(early_exits, running.iter().map(|&it| (it, -1)).collect());
        running.inspect(|&it| *exits.entry(it).or_default() += 1);
        for &(id, _) in exits.keys() {
            self.has_run[id as usize / GROUP].store(true, Relaxed);
        }
        let mut exits = exits.into_iter().filter(|((id, _), _)| *id != NO_COUNTER).peekable();
        let end = subjects.len() + 1;
        let groups = (0..end.div_ceil(GROUP)).filter(|&group| {
            let flag = &self.has_run[group];
            flag.load(Relaxed) && flag.swap(false, SeqCst) || is_thorough
        });
        for index in groups.flat_map(|group| (group * GROUP).max(1)..end.min((group + 1) * GROUP)) {
            let (id, (subject, segment, written)) = (index as CounterId, &mut subjects[index - 1]);
            let (runs, sizes) = (self.row(id)[RUNS].load(Relaxed), &{ *segment }.shape.sizes);
            let runs = runs - std::mem::replace(written, runs);
            if runs == 0 && exits.peek().is_none_or(|((it, _), _)| *it != id) {
                continue;
            }
            let own =
                Vec::from_iter(std::iter::from_fn(|| exits.next_if(|((it, _), _)| *it == id)));
            let (mut first, mut left) = (0, runs.cast_signed());
            for ((_, unstarted), count) in own.into_iter().rev().chain([((id, 0), 0)]) {
                let end = sizes.len().saturating_sub(unstarted.into());
                if left > 0 && first < end {
                    let (start, sizes) = (segment.instruction(first).location, &sizes[first..end]);
                    add(Tally {
                        start,
                        sizes,
                        ..tally(Source::Runs, subject, segment, left as u64)
                    });
                }
                (first, left) = (end, left - count);
            }
            if let (Some(path), 1..) = (subject.entered_by, runs) {
                add(Tally { path, ..tally(Source::Calls, subject, segment, runs) });
            }
        }
        let mut misses = Vec::from_iter(misses.drain());
        misses.sort_unstable();
        for ((id, start), counts) in misses {
            let Some((subject, segment, _)) = subjects.get((id as usize).wrapping_sub(1)) else {
                continue;
            };
            for (level, count) in Level::ALL.into_iter().zip(counts) {
                add(Tally { start, ..tally(Source::Misses(level), subject, segment, count) });
            }
        }
    }
}

/// A tally for the first byte of a segment.
fn tally(source: Source, subject: &Subject, segment: &Segment, count: u64) -> Tally {
    let (&Subject { context, path, .. }, start) = (subject, segment.shape.start);
    Tally { source, context, path, start: start.location, mode: start.mode, sizes: &[1], count }
}
