//! What is known of a function's registers and stack frame at one instruction, while its code is
//! followed from its start to derive unwind rules.

use qperf_format::arch::Arch;
use qperf_format::rule::{CALLER_SP, Entry, REGISTERS, Register, Rule, Value};

use crate::decode::Effect;

/// What a register is known to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Content {
    Unknown,
    Constant(i32),
    /// The caller's stack pointer plus this offset.
    Stack(i32),
    ReturnAddress,
    CallerFp,
    CallerOtherFp,
}

/// What is known just before an instruction, on every path that leads to it.
#[derive(Clone, PartialEq, Eq)]
pub struct FrameState {
    registers: [Content; REGISTERS],
    /// Where each of [`SAVED`] is on the stack, as an offset from the caller's stack pointer.
    slots: [Option<i32>; SAVED.len()],
}

const SAVED: [Content; 3] = [Content::ReturnAddress, Content::CallerFp, Content::CallerOtherFp];

fn frame_bases(arch: &Arch) -> impl Iterator<Item = Register> {
    [arch.sp, arch.fp].into_iter().chain(arch.other_fp)
}

impl FrameState {
    /// The state at a function's start. The return address is in `link`, or else on the stack.
    pub fn at_start(arch: &Arch, link: Option<Register>) -> Self {
        let mut state = Self { registers: [Content::Unknown; _], slots: [None; _] };
        let pushed = if arch.link.is_some() { 0 } else { -i32::from(arch.word) };
        state.set(arch.sp, Content::Stack(pushed));
        state.set(arch.fp, Content::CallerFp);
        arch.other_fp.into_iter().for_each(|fp| state.set(fp, Content::CallerOtherFp));
        match link {
            Some(link) => state.set(link, Content::ReturnAddress),
            None => state.slots[0] = Some(pushed),
        }
        state
    }

    fn get(&self, register: Register) -> Content {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: Register, content: Content) {
        self.registers[usize::from(register)] = content;
    }

    fn plus(&self, register: Register, amount: i32) -> Content {
        match self.get(register) {
            Content::Constant(value) => Content::Constant(value.wrapping_add(amount)),
            Content::Stack(offset) => Content::Stack(offset.wrapping_add(amount)),
            content if amount == 0 => content,
            _ => Content::Unknown,
        }
    }

    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Add { to, from, offset } => self.set(to, self.plus(from, offset)),
            Effect::Set { to, value } => self.set(to, Content::Constant(value)),
            Effect::AddScaled { to, from, other, scale } => match self.get(other) {
                Content::Constant(value) => {
                    self.set(to, self.plus(from, value.wrapping_mul(scale)))
                }
                _ => self.set(to, Content::Unknown),
            },
            Effect::Clobber(register) => self.set(register, Content::Unknown),
            Effect::Load { to, base, offset } => {
                let address = self.plus(base, offset);
                let slot =
                    self.slots.iter().position(|slot| slot.map(Content::Stack) == Some(address));
                self.set(to, slot.map_or(Content::Unknown, |slot| SAVED[slot]));
            }
            Effect::Store { from, base, offset } => {
                let Content::Stack(address) = self.plus(base, offset) else { return };
                let content = self.get(from);
                for (slot, saved) in self.slots.iter_mut().zip(SAVED) {
                    if content == saved {
                        *slot = Some(address);
                    } else if *slot == Some(address) {
                        *slot = None;
                    }
                }
            }
        }
    }

    /// Forgets all but the stack and frame pointers. The unwinder recovers no other register for a
    /// frame that has made a call.
    pub fn apply_call(&mut self, arch: &Arch) {
        let before = std::mem::replace(&mut self.registers, [Content::Unknown; _]);
        frame_bases(arch).for_each(|register| self.set(register, before[usize::from(register)]));
    }

    /// Forgets whatever differs between the two states. Returns whether that changed anything.
    pub fn meet(&mut self, other: &Self) -> bool {
        let before = self.clone();
        for (mine, theirs) in self.registers.iter_mut().zip(other.registers) {
            if *mine != theirs {
                *mine = Content::Unknown;
            }
        }
        for (mine, theirs) in self.slots.iter_mut().zip(other.slots) {
            mine.take_if(|slot| Some(*slot) != theirs);
        }
        *self != before
    }

    pub fn has_return_address(&self) -> bool {
        self.slots[0].is_some() || self.registers.contains(&Content::ReturnAddress)
    }

    pub fn has_saved_return_address(&self) -> bool {
        self.slots[0].is_some()
    }

    pub fn has_same(&self, other: &Self, register: Register) -> bool {
        self.get(register) == other.get(register)
    }

    pub fn caller_sp(&self, arch: &Arch) -> Option<Value> {
        frame_bases(arch).find_map(|register| match self.get(register) {
            Content::Stack(offset) => Some(Value::sum(register, offset.wrapping_neg())),
            _ => None,
        })
    }

    pub fn rule(&self, arch: &Arch) -> Option<Rule> {
        let sp = self.caller_sp(arch)?;
        let (base, offset) = (sp.base, sp.offset.wrapping_neg());
        // `which` is an index into `SAVED`.
        let find = |which: usize| {
            // A slot below the stack pointer was popped, and a trap may have written over it.
            let slot = self.slots[which].filter(|&slot| base != arch.sp || slot >= offset);
            let holder = || self.registers.iter().position(|&content| content == SAVED[which]);
            slot.map(|slot| Value::stored_at(CALLER_SP, slot))
                .or_else(|| holder().map(|register| Value::register(register as Register)))
        };
        Some(Rule {
            sp: Some(sp),
            pc: Some(find(0)?),
            fp: find(1),
            extra: find(2),
            switches_stack: base != arch.sp,
            ..Rule::blank(Entry::Call)
        })
    }
}
