//! A span is a timed interval of a run, such as one call of a traced function. Each is stored as
//! its difference from the previous one in the chunk.

use super::chunk;
use super::sample::{Sample, WalkEnd};
use super::sample_codec::{DeltaEncoder, decode_task, encode_task};
use super::stack_codec::StackCodec;
use crate::arch::Mode;
use crate::settings::MAX_DEPTH;
use crate::wire::{Decoder, Malformed, Wire};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SpanKind {
    /// A call of a traced function.
    #[default]
    Call,
    /// A call that acquires a lock.
    Wait,
    /// A lock's hold time: from the return of the acquiring call to the call that releases it.
    Hold,
    /// A release of a lock that nobody was seen to hold. It has no length.
    StrayRelease,
    /// A task's time slice on a vCPU. Unless it is unfinished, a switch ended it.
    Turn,
    /// The time in which a task was switched out.
    Sleep,
    /// A trap was taken. It has no length.
    Trap,
    /// Switches cannot be seen on this host, or calls overlapped in a way that only an unseen switch
    /// explains. The span has no length.
    UnseenSwitch,
    /// The first call of a traced function with this key has entered the stack's leaf. The stack ends
    /// at the traced function, and the span has no length.
    Callee,
    /// A kind that a later release added.
    Unknown,
}

impl SpanKind {
    /// In the order of their numbers in a recording.
    pub const KNOWN: [Self; 9] = [
        Self::Call,
        Self::Wait,
        Self::Hold,
        Self::StrayRelease,
        Self::Turn,
        Self::Sleep,
        Self::Trap,
        Self::UnseenSwitch,
        Self::Callee,
    ];
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub kind: SpanKind,
    /// The index of the traced function or of the pair of lock functions, in the run's `Timing`.
    pub subject: u8,
    /// A call's `:argN` value, a lock's address or a trap's cause. For a time slice, 1 if a switch
    /// began it.
    pub key: u64,
    /// Whether the end was not seen. A sleep or a time slice then lasts until the recording ends.
    pub is_unfinished: bool,
    /// Times are the guest's in a deterministic run, and otherwise the host's.
    pub start_nanos: u64,
    pub elapsed_nanos: u64,
    /// The elapsed host time. Only a call or a lock's span with a stack has this.
    pub host_micros: u64,
    /// The instructions that a call's task ran meanwhile, or for a lock, that the vCPU ran.
    pub instructions: u64,
    /// For a lock, the instructions of the task that waited for it or held it, if they are known.
    pub own_instructions: Option<u64>,
    /// A serial number that tells tasks apart, whatever they are called.
    pub context: u64,
    /// The moment and the vCPU of the start, the task, and a stack that may be empty. The sample's
    /// weights, label and cost are not stored.
    pub sample: Sample,
}

const HAS_STACK: u8 = 1;
const IS_UNFINISHED: u8 = 1 << 1;
const NEW_KIND: u8 = 1 << 2;
const NEW_KEY: u8 = 1 << 3;
const NEW_POSITION: u8 = 1 << 4;
const NEW_OWNER: u8 = 1 << 5;
const HAS_OWN: u8 = 1 << 6;

pub type SpanEncoder = DeltaEncoder<Span, { chunk::SPANS }>;

impl SpanEncoder {
    pub fn push(&mut self, span: &Span) {
        let Self { out, last, stacks, count } = self;
        let (sample, before) = (&span.sample, &mut last.sample);
        let position = |it: &Sample| (it.moment.console, it.moment.marks);
        let is_same_owner =
            (span.context, sample.cpu, &sample.task) == (last.context, before.cpu, &before.task);
        let changes = [
            (HAS_STACK, !sample.stack.is_empty()),
            (IS_UNFINISHED, span.is_unfinished),
            (NEW_KIND, (span.kind, span.subject) != (last.kind, last.subject)),
            (NEW_KEY, span.key != last.key),
            (NEW_POSITION, position(sample) != position(before)),
            (NEW_OWNER, !is_same_owner),
            (HAS_OWN, span.own_instructions.is_some()),
        ];
        let flags: u8 = changes.iter().map(|&(flag, changed)| flag * u8::from(changed)).sum();

        out.unsigned(flags);
        if flags & NEW_KIND != 0 {
            out.unsigned(span.kind as u8);
            out.unsigned(span.subject);
            (last.kind, last.subject) = (span.kind, span.subject);
        }
        if flags & NEW_KEY != 0 {
            out.delta(&mut last.key, span.key);
        }
        if flags & NEW_POSITION != 0 {
            out.delta(&mut before.moment.console, sample.moment.console);
            out.delta(&mut before.moment.marks, sample.moment.marks);
        }
        if flags & NEW_OWNER != 0 {
            out.delta(&mut last.context, span.context);
            sample.cpu.put(out);
            encode_task(out, sample.task.as_ref());
            before.cpu = sample.cpu;
            before.task.clone_from(&sample.task);
        }
        out.delta(&mut before.moment.micros, sample.moment.micros);
        out.delta(&mut last.start_nanos, span.start_nanos);
        out.unsigned(span.elapsed_nanos);
        out.unsigned(span.instructions);
        span.own_instructions.into_iter().for_each(|own| out.unsigned(own));
        if flags & HAS_STACK != 0 {
            out.unsigned(sample.mode as u8);
            out.unsigned(sample.end as u8);
            out.unsigned(span.host_micros);
            stacks.encode(out, true, &sample.stack, 0);
        }
        *count += 1;
    }
}

pub struct SpanDecoder<'a> {
    input: Decoder<'a>,
    span: Span,
    stacks: StackCodec,
}

impl<'a> SpanDecoder<'a> {
    pub(super) fn new(input: Decoder<'a>) -> Self {
        Self { input, span: Span::default(), stacks: StackCodec::default() }
    }

    pub fn next_span(&mut self) -> Result<Option<&Span>, Malformed> {
        let Self { input, span, stacks } = self;
        if input.0.is_empty() {
            return Ok(None);
        }
        let (flags, sample) = (input.unsigned::<u8>()?, &mut span.sample);
        span.is_unfinished = flags & IS_UNFINISHED != 0;
        if flags & NEW_KIND != 0 {
            let kind = SpanKind::KNOWN.get(input.unsigned::<usize>()?);
            (span.kind, span.subject) = (*kind.unwrap_or(&SpanKind::Unknown), input.unsigned()?);
        }
        if flags & NEW_KEY != 0 {
            input.delta(&mut span.key)?;
        }
        if flags & NEW_POSITION != 0 {
            input.delta(&mut sample.moment.console)?;
            input.delta(&mut sample.moment.marks)?;
        }
        if flags & NEW_OWNER != 0 {
            input.delta(&mut span.context)?;
            (sample.cpu, sample.task) = (Option::get(input)?, decode_task(input)?);
        }
        input.delta(&mut sample.moment.micros)?;
        input.delta(&mut span.start_nanos)?;
        (span.elapsed_nanos, span.instructions) = (input.unsigned()?, input.unsigned()?);
        span.own_instructions = (flags & HAS_OWN != 0).then(|| input.unsigned()).transpose()?;
        sample.stack.clear();
        (sample.mode, sample.end, span.host_micros) = Default::default();
        if flags & HAS_STACK != 0 {
            (sample.mode, sample.end) = (input.one_of(&Mode::ALL)?, input.one_of(&WalkEnd::ALL)?);
            span.host_micros = input.unsigned()?;
            stacks.decode(input, true, &mut sample.stack)?;
        }
        (sample.stack.len() <= MAX_DEPTH as usize).then_some(Some(&*span)).ok_or(Malformed)
    }
}
