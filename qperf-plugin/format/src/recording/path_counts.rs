//! Exact counts of an event for each call path. They belong to the stretch of the run that the next
//! [`Counts`](super::Counts) record of the event ends.

use super::chunk::{self, Chunk};
use super::paths::PathId;
use super::sample::Task;
use super::sample_codec::{decode_task, encode_task};
use crate::address::Location;
use crate::arch::Mode;
use crate::event::EventId;
use crate::wire::{Decoder, Encoder, Malformed, Wire, wire_struct, wire_with};

/// Consecutive instructions of one function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instructions {
    pub start: Location,
    pub mode: Mode,
    pub sizes: Vec<u8>,
}

/// A count for one path, in one of its record's `contexts` and for one of its `code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PathCount {
    pub context: u32,
    pub path: PathId,
    pub code: u32,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PathCounts {
    pub event: EventId,
    /// Pairs of a vCPU and a task.
    pub contexts: Vec<(Option<u32>, Option<Task>)>,
    pub code: Vec<Instructions>,
    /// Each instruction of the code had this count, with the path as its callers.
    pub costs: Vec<PathCount>,
    /// The path's last step was taken this often, and led to the start of the code.
    pub calls: Vec<PathCount>,
    pub agreement: Agreement,
    pub task_detail: TaskDetail,
}

/// How well the contexts tell tasks apart. A run with very many tasks merges the later ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskDetail {
    #[default]
    Whole,
    /// Some tasks have only their names.
    Names,
    /// Some tasks are not known at all.
    Partial,
}

/// How the counted stacks compare with the stacks that were walked for samples.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Agreement {
    /// The samples in which the two stacks were the same.
    pub same: u64,
    /// The samples whose walk ended early, and matched the counted stack until then.
    pub same_so_far: u64,
    pub differences: Vec<(Difference, u64)>,
}

/// The innermost frame for which the two stacks have different callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub frame: Location,
    pub counted_caller: Option<Location>,
    pub walked_caller: Option<Location>,
}

wire_with!(
    Location: |it, out| (it.module(), it.bits()).put(out),
    |input| Ok(Self::new(Option::get(input)?, input.unsigned()?))
);
wire_struct! { Difference { frame, counted_caller, walked_caller } }
wire_struct! { Agreement { same, same_so_far, differences } }

impl PathCounts {
    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::PATH_COUNTS, |out| {
            out.unsigned(self.event);
            out.list(&self.contexts, |out, (cpu, task)| {
                cpu.put(out);
                encode_task(out, task.as_ref());
            });
            let mut address = 0;
            out.list(&self.code, |out, Instructions { start, mode, sizes }| {
                start.module().put(out);
                out.delta(&mut address, start.bits());
                out.unsigned(*mode as u8);
                out.bytes(sizes);
            });
            encode_counts(out, &self.costs);
            encode_counts(out, &self.calls);
            self.agreement.put(out);
            out.unsigned(self.task_detail as u8);
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (event, mut address) = (input.unsigned()?, 0);
        let contexts = input.list(|input| Ok((Option::get(input)?, decode_task(input)?)))?;
        let code = input.list(|input| {
            let start = Location::new(Option::get(input)?, input.delta(&mut address)?);
            let (mode, sizes) = (input.one_of(&Mode::ALL)?, input.bytes()?.to_vec());
            if sizes.is_empty() { Err(Malformed) } else { Ok(Instructions { start, mode, sizes }) }
        })?;
        let (costs, calls) = (decode_counts(input)?, decode_counts(input)?);
        let is_sound = |it: &PathCount| {
            (it.context as usize) < contexts.len() && (it.code as usize) < code.len()
        };
        if !costs.iter().chain(&calls).all(is_sound) {
            return Err(Malformed);
        }
        let agreement = Agreement::get(input)?;
        let task_detail =
            input.one_of(&[TaskDetail::Whole, TaskDetail::Names, TaskDetail::Partial])?;
        Ok(Self { event, contexts, code, costs, calls, agreement, task_detail })
    }
}

fn encode_counts(out: &mut Encoder, counts: &[PathCount]) {
    let mut last = [0; 3];
    out.list(counts, |out, it| {
        for (last, value) in last.iter_mut().zip([it.context, it.path, it.code]) {
            out.delta(last, value.into());
        }
        out.unsigned(it.count);
    });
}

fn decode_counts(input: &mut Decoder) -> Result<Vec<PathCount>, Malformed> {
    let mut last = [0; 3];
    input.list(|input| {
        let mut next = |at: usize| u32::try_from(input.delta(&mut last[at])?).or(Err(Malformed));
        let (context, path, code) = (next(0)?, next(1)?, next(2)?);
        Ok(PathCount { context, path, code, count: input.unsigned()? })
    })
}
