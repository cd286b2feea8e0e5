//! The syntax of a memory operand, which A64 and Thumb share.

use qperf_binary::decode::Effect;
use qperf_format::rule::Register;

use super::meaning::add;
use super::objdump::{Line, number};

pub struct Address {
    /// The operand's index. The registers that are loaded or stored come before it.
    pub position: usize,
    pub base: Register,
    /// From the base to the memory, if that is a constant.
    pub offset: Option<i64>,
    /// What `[base, #8]!` and `[base], #8` do to the base.
    pub write_back: Option<Effect>,
}

impl Address {
    pub fn of(line: &Line, register: fn(&str) -> Option<Register>) -> Option<Self> {
        let position = line.operands.iter().position(|operand| operand.starts_with('['))?;
        let (inside, after) = line.operand(position)[1..].rsplit_once(']')?;
        let (base, offset) = inside.split_once(", ").unwrap_or((inside, "#0"));
        let (base, offset) = (register(base)?, number(offset));
        let step = match line.operand(position + 1) {
            _ if after == "!" => Some(offset),
            // Braces hold an option for a coprocessor.
            next if next.is_empty() || next.starts_with('{') => None,
            next => Some(number(next)),
        };
        let moved =
            |step: Option<i64>| step.map_or(Effect::Clobber(base), |it| add(base, base, it));
        Some(Self { position, base, offset, write_back: step.map(moved) })
    }
}
