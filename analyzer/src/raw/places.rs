//! Interns the places, stacks and tasks of a recording. A *place* is one element of a stack before it
//! is named: usually an address, and otherwise a pseudo-frame such as `[idle]`.

use qperf_format::Malformed;
use qperf_format::address::{Code, Location, RunningAddress};
use qperf_format::arch::Mode;
use qperf_format::recording::{
    CallPath, Instructions, PathId, Paths, STALLED, Sample, Task, Transfer, WalkEnd,
};

use crate::support::{Table, insert, intern, number_or_address, printable};

/// The pseudo-frame at the root of a stack that starts at a trap's handler.
pub const TRAP: &str = "[trap]";

pub type PlaceId = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Known(Code),
    /// Code in none of the recorded executables, with the privilege level at which it ran.
    Unknown(RunningAddress, Mode),
    /// A pseudo-frame at the root, such as `[truncated]`, that says why the stack walk ended early.
    Ending(&'static str),
    /// A pseudo-frame on top of a stack, such as `idle`, as an index into [`Places::labels`].
    Label(u32),
}

impl Place {
    pub fn new(location: Location, mode: Mode) -> Self {
        match location {
            Location::Known(code) => Self::Known(code),
            Location::Unknown(address) => Self::Unknown(address, mode),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct RawStack {
    /// The outermost place comes first.
    pub places: Box<[PlaceId]>,
    pub end: WalkEnd,
}

/// A call path of `--exact`, with its places interned.
#[derive(Clone, Copy)]
pub enum RawPath {
    /// The place is the pseudo-frame that says why no caller is known, if there is one.
    Root(Option<PlaceId>),
    Step {
        parent: PathId,
        transfer: Transfer,
        site: PlaceId,
    },
}

/// The interning tables, which all events share.
#[derive(Default)]
pub struct Places {
    pub all: Table<Place>,
    pub labels: Table<String>,
    pub stacks: Table<RawStack>,
    pub tasks: Table<Task>,
    pub paths: Vec<RawPath>,
    /// The runs of consecutive instructions that counts by path are for.
    pub code: Table<Box<[PlaceId]>>,
}

impl Places {
    pub(super) fn of_location(&mut self, location: Location, mode: Mode) -> PlaceId {
        insert(&mut self.all, Place::new(location, mode))
    }

    pub(super) fn of_instructions(
        &mut self,
        Instructions { start, mode, sizes }: &Instructions,
    ) -> u32 {
        let mut next = *start;
        let places = sizes.iter().map(|&size| {
            let location = next;
            next = next.plus(size.into());
            self.of_location(location, *mode)
        });
        let places = places.collect();
        insert(&mut self.code, places)
    }

    /// Adds the next call paths. After a damaged record, no later path can be used.
    pub(super) fn add_paths(&mut self, Paths { first, paths }: Paths) -> Result<(), Malformed> {
        if first as usize != self.paths.len() {
            return Err(Malformed);
        }
        for path in paths {
            let path = match path {
                CallPath::Root(end) => {
                    RawPath::Root(ending(end).map(|it| insert(&mut self.all, it)))
                }
                CallPath::Step { parent, transfer, site, mode } => {
                    RawPath::Step { parent, transfer, site: self.of_location(site, mode) }
                }
            };
            self.paths.push(path);
        }
        Ok(())
    }

    /// Interns the sample's stack, and returns the stack's index.
    pub fn stack(&mut self, sample: &Sample) -> u32 {
        // A sample of a stall keeps only its label: its stack shows what ran next, not the cause.
        let walked = (sample.label != STALLED).then(|| {
            let frames = sample.stack.iter().rev().map(|&frame| Place::new(frame, sample.mode));
            ending(sample.end).into_iter().chain(frames)
        });
        let label = (!sample.label.is_empty()).then(|| intern(&mut self.labels, &sample.label));
        let places = walked.into_iter().flatten().chain(label.map(Place::Label));
        let places = places.map(|place| insert(&mut self.all, place)).collect();
        insert(&mut self.stacks, RawStack { places, end: sample.end })
    }

    pub fn label_on(&self, stack: u32) -> Option<&str> {
        let top = *self.stacks[stack as usize].places.last()?;
        let Place::Label(text) = self.all[top as usize] else { return None };
        Some(&self.labels[text as usize])
    }

    /// Interns the sample's task, if it has one, and returns the task's index.
    pub fn task(&mut self, sample: &Sample) -> Option<u32> {
        Some(intern(&mut self.tasks, sample.task.as_ref()?))
    }

    /// The name under which the outputs show a task.
    pub fn task_label(&self, index: Option<u32>) -> String {
        task_label(index.map(|index| &self.tasks[index as usize]))
    }
}

pub fn task_label(task: Option<&Task>) -> String {
    let label = match task {
        None => "[unknown task]".into(),
        Some(Task::Stated { id, name }) => format!("task {id} {name}"),
        Some(Task::Observed { id: Some(id), name, .. }) => {
            format!("task {} {name}", number_or_address(*id))
        }
        Some(Task::Observed { id: None, name, .. }) => format!("task {name}"),
        Some(Task::AddressSpace(root)) => format!("address space {root:#x}"),
        Some(Task::Nobody) => "[no task]".into(),
    };
    printable(label.trim_end()).replace(';', ":")
}

fn ending(end: WalkEnd) -> Option<Place> {
    Some(Place::Ending(match end {
        WalkEnd::Root | WalkEnd::NotWalked | WalkEnd::UnknownCode => return None,
        WalkEnd::TrapFromUnknownCode | WalkEnd::TrapStateLost => TRAP,
        WalkEnd::DepthLimit => "[truncated]",
        WalkEnd::NoRule | WalkEnd::BadStack | WalkEnd::BadReturnAddress => "[unknown caller]",
    }))
}
