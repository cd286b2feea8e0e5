//! Encodes and decodes samples. Each is stored as its difference from the one before it.

use super::chunk::{self, Chunk};
use super::sample::{Sample, Task, Value, WalkEnd};
use super::stack_codec::StackCodec;
use crate::address::Location;
use crate::arch::Mode;
use crate::event::Event;
use crate::settings::MAX_DEPTH;
use crate::wire::{Decoder, Encoder, Malformed, Wire, wire_struct};

// A sample starts with flags for the fields that differ from the sample before. The rarest are
// past the first byte.
const NEW_CONSOLE: u16 = 1;
const NEW_MODE: u16 = 1 << 1;
const NEW_END: u16 = 1 << 2;
const NEW_MODULES: u16 = 1 << 3;
const NEW_TASK: u16 = 1 << 4;
pub(super) const NEW_VALUES: u16 = 1 << 5;
const NEW_LABEL: u16 = 1 << 6;
const NEW_MARKS: u16 = 1 << 7;
const NEW_CPU: u16 = 1 << 8;

/// A sample's cost is stored in steps of this many nanoseconds, so that it mostly takes one byte.
pub(super) const COST_STEP: u32 = 64;

/// Collects samples or spans for one chunk of this `KIND`.
#[derive(Default)]
pub struct DeltaEncoder<T, const KIND: u8> {
    pub(super) out: Encoder,
    pub(super) last: T,
    pub(super) stacks: StackCodec,
    pub(super) count: u64,
}

impl<T: Default, const KIND: u8> DeltaEncoder<T, KIND> {
    pub fn byte_count(&self) -> usize {
        self.out.0.len()
    }

    /// A chunk with the items that were pushed since the last call, if any, and their number.
    pub fn take(&mut self) -> Option<(Chunk, u64)> {
        let Self { out, count, .. } = std::mem::take(self);
        (count > 0).then(|| (Chunk::new(KIND, &out.0), count))
    }
}

wire_struct! { Value { event, weight } }

pub type SampleEncoder = DeltaEncoder<Sample, { chunk::SAMPLES }>;

impl SampleEncoder {
    pub fn push(&mut self, sample: &Sample) {
        let Self { out, last, stacks, count } = self;
        let from_root = sample.stack.iter().rev().zip(last.stack.iter().rev());
        let shared = from_root.take_while(|(new, old)| new == old).count();
        let fresh = &sample.stack[..sample.stack.len() - shared];
        let changes = [
            (NEW_CONSOLE, sample.moment.console != last.moment.console),
            (NEW_MARKS, sample.moment.marks != last.moment.marks),
            (NEW_CPU, sample.cpu != last.cpu),
            (NEW_MODE, sample.mode != last.mode),
            (NEW_END, sample.end != last.end),
            (NEW_TASK, sample.task != last.task),
            (NEW_VALUES, sample.values != last.values),
            (NEW_LABEL, sample.label != last.label),
            (NEW_MODULES, fresh.iter().any(|frame| frame.module() != stacks.module)),
        ];
        let flags: u16 = changes.iter().map(|&(flag, changed)| flag * u16::from(changed)).sum();

        out.unsigned(flags);
        out.delta(&mut last.moment.micros, sample.moment.micros);
        if flags & NEW_CONSOLE != 0 {
            out.delta(&mut last.moment.console, sample.moment.console);
        }
        if flags & NEW_MARKS != 0 {
            out.delta(&mut last.moment.marks, sample.moment.marks);
        }
        if flags & NEW_CPU != 0 {
            sample.cpu.put(out);
        }
        if flags & NEW_MODE != 0 {
            out.unsigned(sample.mode as u8);
        }
        if flags & NEW_END != 0 {
            out.unsigned(sample.end as u8);
        }
        if flags & NEW_TASK != 0 {
            encode_task(out, sample.task.as_ref());
            last.task.clone_from(&sample.task);
        }
        if flags & NEW_VALUES != 0 {
            sample.values.put(out);
            last.values.clone_from(&sample.values);
        }
        out.delta(&mut last.moment.instructions, sample.moment.instructions);
        if flags & NEW_LABEL != 0 {
            out.bytes(&sample.label);
            last.label.clone_from(&sample.label);
        }
        out.unsigned(sample.cost_nanos.saturating_add(COST_STEP / 2) / COST_STEP);
        out.unsigned(shared as u64);
        stacks.encode(out, flags & NEW_MODULES != 0, &sample.stack, shared);

        (last.cpu, last.mode, last.end) = (sample.cpu, sample.mode, sample.end);
        last.stack.clone_from(&sample.stack);
        *count += 1;
    }
}

type FrameDecoder =
    fn(&mut StackCodec, &mut Decoder, bool, &mut Vec<Location>) -> Result<(), Malformed>;

/// How a version of the format stores the fields in which versions differ.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// Reads the fields between a sample's task and its label, given the sample's flags.
    pub measures: fn(&mut Decoder, u16, &[Event], &mut Sample) -> Result<(), Malformed>,
    pub cost_step: u32,
    pub frames: FrameDecoder,
}

pub(super) const LAYOUT: Layout =
    Layout { measures: decode_measures, cost_step: COST_STEP, frames: StackCodec::decode };

pub struct SampleDecoder<'a> {
    input: Decoder<'a>,
    layout: Layout,
    events: &'a [Event],
    sample: Sample,
    stacks: StackCodec,
}

impl<'a> SampleDecoder<'a> {
    pub(super) fn new(payload: &'a [u8], layout: Layout, events: &'a [Event]) -> Self {
        let (sample, stacks) = Default::default();
        Self { input: Decoder(payload), layout, events, sample, stacks }
    }

    pub fn next_sample(&mut self) -> Result<Option<&Sample>, Malformed> {
        let Self { input, layout, events, sample, stacks } = self;
        if input.0.is_empty() {
            return Ok(None);
        }
        let flags: u16 = input.unsigned()?;
        input.delta(&mut sample.moment.micros)?;
        if flags & NEW_CONSOLE != 0 {
            input.delta(&mut sample.moment.console)?;
        }
        if flags & NEW_MARKS != 0 {
            input.delta(&mut sample.moment.marks)?;
        }
        if flags & NEW_CPU != 0 {
            sample.cpu = Option::get(input)?;
        }
        if flags & NEW_MODE != 0 {
            sample.mode = input.one_of(&Mode::ALL)?;
        }
        if flags & NEW_END != 0 {
            sample.end = input.one_of(&WalkEnd::ALL)?;
        }
        if flags & NEW_TASK != 0 {
            sample.task = decode_task(input)?;
        }
        (layout.measures)(input, flags, events, sample)?;
        if flags & NEW_LABEL != 0 {
            sample.label = input.text()?;
        }
        sample.cost_nanos = input.unsigned::<u32>()?.saturating_mul(layout.cost_step);
        let stale = sample.stack.len().checked_sub(input.unsigned()?).ok_or(Malformed)?;
        sample.stack.drain(..stale);
        (layout.frames)(stacks, input, flags & NEW_MODULES != 0, &mut sample.stack)?;
        let is_stack = (1..=MAX_DEPTH as usize).contains(&sample.stack.len());
        is_stack.then_some(Some(&*sample)).ok_or(Malformed)
    }
}

fn decode_measures(
    input: &mut Decoder,
    flags: u16,
    events: &[Event],
    sample: &mut Sample,
) -> Result<(), Malformed> {
    if flags & NEW_VALUES != 0 {
        sample.values = input.list(|input| {
            let value = Value::get(input)?;
            (usize::from(value.event) < events.len()).then_some(value).ok_or(Malformed)
        })?;
    }
    input.delta(&mut sample.moment.instructions).map(drop)
}

pub(super) fn encode_task(out: &mut Encoder, task: Option<&Task>) {
    match task {
        None => out.unsigned(0_u8),
        Some(Task::AddressSpace(root)) => {
            out.unsigned(1_u8);
            out.unsigned(*root);
        }
        Some(Task::Stated { id, name }) => {
            out.unsigned(2_u8);
            out.unsigned(*id);
            out.bytes(name);
        }
        Some(Task::Observed { id, name, address_space }) => {
            out.unsigned(3_u8);
            id.put(out);
            out.bytes(name);
            address_space.put(out);
        }
        Some(Task::Nobody) => out.unsigned(4_u8),
    }
}

pub(super) fn decode_task(input: &mut Decoder) -> Result<Option<Task>, Malformed> {
    match input.unsigned::<u8>()? {
        0 => Ok(None),
        1 => Ok(Some(Task::AddressSpace(input.unsigned()?))),
        2 => Ok(Some(Task::Stated { id: input.unsigned()?, name: input.text()? })),
        3 => {
            let (id, name) = (Option::get(input)?, input.text()?);
            Ok(Some(Task::Observed { id, name, address_space: Option::get(input)? }))
        }
        4 => Ok(Some(Task::Nobody)),
        _ => Err(Malformed),
    }
}
