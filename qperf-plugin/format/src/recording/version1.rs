//! Reads version 1 of the recording as if it were the current version, so that only the reader
//! knows of it.
//!
//! Version 1 has one event and lists its modules in the header. A sample has an optional weight and
//! no instruction count. Marks, placements, counts and summaries share one kind of chunk.

use super::chunk;
use super::counts::Counts;
use super::header::Header;
use super::mark::Mark;
use super::module::{Map, Module};
use super::records::{Counter, Record, Summary, Unread};
use super::sample::{Sample, Value};
use super::sample_codec::{Layout, NEW_VALUES};
use super::stack_codec::StackCodec;
use crate::address::{Code, Location, ModuleId, Placement};
use crate::arch::Arch;
use crate::event::{Event, EventKind};
use crate::settings::{Callchain, MarkedFunction, Settings};
use crate::wire::{Decoder, Malformed, Wire};

/// The kind of chunk whose first number says which record it holds.
const TAGGED: u8 = 3;

pub const SAMPLE_LAYOUT: Layout =
    Layout { measures: decode_weight, cost_step: 1, frames: decode_frames };

/// The header, and a record for each of the modules in it.
pub fn decode_header(input: &mut Decoder) -> Result<(Header, Vec<Record>), Malformed> {
    let arch = Arch::named(&input.text()?).ok_or(Malformed)?;
    let event = decode_event(input)?;
    let (callchain, max_depth) = (input.one_of(&Callchain::ALL)?, input.unsigned()?);
    let events = vec![Event { has_counts: input.flag()?, ..event }];
    let mut ids = (0..).map(ModuleId);
    let modules = input.list(|input| {
        Module::decode_after_id(ids.next().ok_or(Malformed)?, input).map(Record::Module)
    })?;
    let marked_functions = input.list(MarkedFunction::get)?;
    let markers = input.list(Decoder::text)?;
    let settings = Settings {
        arch,
        events,
        callchain,
        max_depth,
        marked_functions,
        markers,
        ignored: Vec::new(),
        timing: None,
        cache: None,
        only: None,
        memory: None,
    };
    Ok((Header { settings: settings.checked()?, plugin_api: input.unsigned()? }, modules))
}

/// Decodes any chunk that does not hold samples.
pub fn decode_record(chunk: Unread, input: &mut Decoder) -> Result<Record, Malformed> {
    if chunk.envelope.kind == chunk::COUNTER {
        return Counter::get(input).map(Record::Counter);
    }
    Ok(match (chunk.envelope.kind, input.unsigned::<u8>()?) {
        (TAGGED, 0) => Record::Mark(Mark::decode(input)?),
        (TAGGED, 1) => Record::Map(Map::in_any_address_space(Placement::get(input)?)),
        (TAGGED, 2) => Record::Counts(chunk),
        (TAGGED, 3) => Record::Summary(Summary::get(input)?),
        _ => return Err(Malformed),
    })
}

pub fn decode_counts(input: &mut Decoder) -> Result<Counts, Malformed> {
    let _tag: u8 = input.unsigned()?;
    Counts::decode(0, input)
}

fn decode_event(input: &mut Decoder) -> Result<Event, Malformed> {
    let event = match input.unsigned::<u8>()? {
        0 => Event::instructions(1, false),
        1 => Event::new(EventKind::Wall, 1),
        2 => Event::new(EventKind::Mmio, 1),
        3 => {
            let (function, _entries) = (input.text()?, input.list(Code::get)?);
            Event::call(&function, Option::get(input)?, 1)
        }
        4 => Event::new(EventKind::Foreign, 1),
        _ => return Err(Malformed),
    };
    Ok(Event { period: input.unsigned()?, ..event })
}

/// Reads a sample's optional weight. A sample without one stands for one period.
fn decode_weight(
    input: &mut Decoder,
    flags: u16,
    events: &[Event],
    sample: &mut Sample,
) -> Result<(), Malformed> {
    let is_stated = flags & NEW_VALUES != 0;
    if is_stated || sample.values.is_empty() {
        let weight = if is_stated { Option::get(input)? } else { None };
        sample.values = vec![Value { event: 0, weight: weight.unwrap_or(events[0].period) }];
    }
    Ok(())
}

/// Reads a sample's new frames, which come leaf first, each as its distance from the one before.
fn decode_frames(
    stacks: &mut StackCodec,
    input: &mut Decoder,
    has_modules: bool,
    stack: &mut Vec<Location>,
) -> Result<(), Malformed> {
    let fresh = input.list(|input| {
        if has_modules {
            stacks.decode_module(input)?;
        }
        Ok(Location::new(stacks.module, input.delta(stacks.last_address())?))
    })?;
    stack.splice(..0, fresh);
    Ok(())
}
