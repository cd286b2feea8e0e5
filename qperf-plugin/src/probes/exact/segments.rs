//! Divides blocks into [`Segment`]s. A segment is consecutive instructions of one function, of which
//! only the last can change the call stack.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;

use qperf_format::address::{Code, LinkedAddress, Location};
use qperf_format::arch::{Arch, Mode};
use qperf_format::rule::Entry;

use crate::guest::Locator;
use crate::hash::QuickMap;
use crate::probes::probe::Translation;
use crate::sync::{forever, lock};

/// The instructions that have not started must fit into a byte.
const LONGEST_SEGMENT: usize = u8::MAX as usize;

const ALLOCATIONS_CHECKED: i32 = 100;

/// The kind of symbol that code is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    Function,
    /// A piece that a compiler split off a function, such as `f.cold`.
    Piece,
    /// Code that a compiler shares between functions, such as `__riscv_save_0`.
    Helper,
}

/// An instruction, and the function that holds it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub location: Location,
    pub mode: Mode,
    /// The function's start. All the code outside every module counts as one function, `None`.
    pub function: Option<Code>,
    pub kind: SymbolKind,
}

impl Place {
    pub fn new(locator: &Locator, location: Location, mode: Mode) -> Self {
        let Location::Known(code) = location else {
            return Self { location, mode, function: None, kind: SymbolKind::Function };
        };
        let map = locator.map(code.module);
        let thunk = map.thunk_at(code.address.0);
        let start = thunk.unwrap_or_else(|| map.function_at(code.address.0).start);
        let kind = match [&map.helper_starts, &map.piece_starts].map(|it| it.binary_search(&start))
        {
            _ if thunk.is_some() => SymbolKind::Helper,
            [Ok(_), _] => SymbolKind::Helper,
            [_, Ok(_)] => SymbolKind::Piece,
            _ => SymbolKind::Function,
        };
        Self {
            location,
            mode,
            function: Some(Code { address: LinkedAddress(start), ..code }),
            kind,
        }
    }

    pub fn starts_function(&self) -> bool {
        self.function.map(Location::Known) == Some(self.location)
    }
}

/// What a segment's last instruction is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Exit {
    /// A jump, or an instruction that goes on to the next.
    Plain,
    Call,
    Return,
    TrapReturn,
}

/// All that tells one segment from another. Code that is translated again has the same shape.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub start: Place,
    pub sizes: Box<[u8]>,
    pub exit: Exit,
    /// Whether the segment is an instruction that may move the stack pointer to another stack.
    pub loads_sp: bool,
    /// Whether that instruction looks like `alloca`.
    pub may_allocate: bool,
    /// Whether a Cortex-M runs the segment in handler mode.
    pub is_in_handler: bool,
    /// Whether the follower must see each run, so that no link may lead here.
    pub is_watched: bool,
    /// How often instrumentation had been enabled anew when the segment was translated.
    pub generation: u32,
}

impl Shape {
    pub fn new(start: Place, sizes: Box<[u8]>, exit: Exit) -> Self {
        let (loads_sp, may_allocate, is_in_handler, is_watched, generation) = Default::default();
        Self { start, sizes, exit, loads_sp, may_allocate, is_in_handler, is_watched, generation }
    }
}

pub struct Segment {
    /// Segments are numbered from 1.
    pub id: u32,
    pub shape: Shape,
    /// The location just past the last instruction.
    pub end: Location,
    /// How many more runs must move the stack pointer as `alloca` does, before that is taken for granted.
    pub checks_left: AtomicI32,
}

impl Segment {
    /// The place of the instruction with this index.
    pub fn instruction(&self, index: usize) -> Place {
        let Shape { start, sizes, .. } = &self.shape;
        let offset = sizes[..index].iter().copied().map(u64::from).sum();
        Place { location: start.location.plus(offset), ..*start }
    }

    pub fn last(&self) -> Place {
        self.instruction(self.shape.sizes.len().saturating_sub(1))
    }

    /// The last byte of the segment, which is how a stack records a call.
    pub fn call_site(&self) -> Place {
        Place { location: self.end.plus(u64::MAX), ..self.shape.start }
    }
}

/// All segments so far. They last until QEMU exits.
#[derive(Default)]
pub struct Segments(Mutex<QuickMap<&'static Shape, &'static Segment>>);

impl Segments {
    pub fn of_shape(&self, shape: Shape) -> &'static Segment {
        let mut all = lock(&self.0);
        all.get(&shape).copied().unwrap_or_else(|| {
            let end = shape.start.location.plus(shape.sizes.iter().copied().map(u64::from).sum());
            let segment = forever(Segment {
                id: all.len() as u32 + 1,
                shape,
                end,
                checks_left: ALLOCATIONS_CHECKED.into(),
            });
            all.insert(&segment.shape, segment);
            segment
        })
    }
}

/// The shape of the first segment among these instructions of a block, and the indexes of that
/// segment's instructions.
pub fn first_segment(
    locator: &Locator,
    Translation { arch, block, origin, .. }: &Translation,
    indexes: Range<usize>,
) -> (Shape, Range<usize>) {
    let start = Place::new(locator, origin.location(indexes.start), origin.mode());
    let function_end = start
        .function
        .map_or(u64::MAX, |it| locator.map(it.module).function_at(start.location.bits()).end);
    // A stack pointer means nothing in code whose calls are not followed.
    let loads_sp = |index| {
        start.function.is_some()
            && block.instruction(index).with_bytes(|it| arch.control.loads_sp(it))
    };
    let is_load = !indexes.is_empty() && loads_sp(indexes.start);
    // Where registers lag, the new stack pointer is sure to show only after the arithmetic that follows.
    let hides_sp = |index: usize| {
        origin.may_lag()
            && index + 1 < block.len()
            && !block.instruction(index).with_bytes(|it| arch.may_fail(it))
    };
    let is_next = |&index: &usize| {
        let is_apart = if is_load { !hides_sp(index) } else { loads_sp(index) };
        is_apart || origin.location(index).bits() >= function_end
    };
    let most = indexes.end.min(indexes.start + LONGEST_SEGMENT);
    let own = indexes.start..(indexes.start + 1..most).find(is_next).unwrap_or(most);
    let stays_within = |bytes: &[u8]| {
        let target = origin
            .location(own.end - 1)
            .bits()
            .wrapping_add(bytes.len() as u64 + u64::from(bytes[1]));
        start.function.is_some() && (start.location.bits()..function_end).contains(&target)
    };
    let follows_store = || {
        own.len() > 1
            && block
                .instruction(own.end - 2)
                .with_bytes(|it| arch.control.replaces_return_address(it))
    };
    let exit = |bytes: &[u8]| match bytes {
        _ if arch.control.is_near_call(bytes) && bytes.len() > 1 && stays_within(bytes) => {
            Exit::Plain
        }
        _ if arch.is_return(bytes) && follows_store() => Exit::Plain,
        _ if arch.is_call(bytes) => Exit::Call,
        _ if arch.is_return(bytes) => Exit::Return,
        _ if arch.is_trap_return(bytes) => Exit::TrapReturn,
        _ => Exit::Plain,
    };
    let ends_block = !own.is_empty() && own.end == block.len();
    let exit = if ends_block { block.last().with_bytes(exit) } else { Exit::Plain };
    let may_allocate = is_load
        && block.instruction(own.start).with_bytes(|it| arch.control.takes_sp_from_register(it))
        && has_frame_pointer(
            locator,
            arch,
            start.location.plus(block.instruction(own.start).size() as u64),
        );
    (
        Shape {
            loads_sp: is_load,
            may_allocate,
            ..Shape::new(start, block.sizes(own.clone()), exit)
        },
        own,
    )
}

/// Whether the function finds its frame by a frame pointer here, as it must after `alloca`.
pub fn has_frame_pointer(locator: &Locator, arch: &Arch, location: Location) -> bool {
    let Location::Known(code) = location else { return false };
    let rule =
        locator.map(code.module).rule_at(code.address.0).filter(|it| it.entry == Entry::Call);
    rule.and_then(|it| it.sp).is_some_and(|it| it.base == arch.fp || Some(it.base) == arch.other_fp)
}
