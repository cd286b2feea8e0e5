//! The instructions at which a call stack changes, apart from calls: returns, returns from traps, and
//! loads of another stack pointer. `--exact` follows these.

use super::pattern::{Pattern, bits, is_one_of};
use super::stack_moves::{self, StackMove};

#[derive(Clone, Copy, Debug)]
pub struct Control {
    /// The usual returns. These and `trap_returns` match an instruction without its prefixes.
    pub returns: &'static [Pattern],
    pub trap_returns: &'static [Pattern],
    /// Those of `returns` with which entry code may also jump to a handler.
    also_jumps: &'static [Pattern],
    /// The calls of a fixed address, each with its length.
    pub(super) direct_calls: &'static [(u8, Pattern)],
    /// Instructions that write the stack pointer.
    writes_sp: &'static [Pattern],
    /// Those of `writes_sp` whose source is the stack pointer or the frame pointer.
    stays_on_stack: &'static [Pattern],
    /// Those of `writes_sp` whose source is a register, as it is for `alloca`.
    from_register: &'static [Pattern],
    /// A call of code that starts within a few bytes, and a store over the return address. A retpoline
    /// uses the two to make an indirect jump out of a call and a return.
    near_calls: &'static [Pattern],
    return_address_stores: &'static [Pattern],
    pub stack_move: fn(&[u8]) -> Option<StackMove>,
    /// Instructions that compute another register from the stack pointer, and those of them that only
    /// set the frame pointer.
    sp_copies: [&'static [Pattern]; 2],
    /// Instructions of four bytes that put the upper part of an address into the stack pointer.
    upper_sp_loads: &'static [Pattern],
    /// The usual ways in which a prologue saves a register in its frame without a push.
    saves: &'static [Pattern],
}

impl Control {
    /// Whether the instruction may move the stack pointer to another stack.
    pub fn loads_sp(&self, instruction: &[u8]) -> bool {
        is_one_of(self.writes_sp, instruction) && !is_one_of(self.stays_on_stack, instruction)
    }

    pub fn copies_sp(&self, instruction: &[u8]) -> bool {
        let [copies, to_frame_pointer] = self.sp_copies.map(|it| is_one_of(it, instruction));
        copies && !to_frame_pointer
    }

    /// Whether an addition to the stack pointer that follows this code completes an address.
    pub fn ends_in_upper_sp_load(&self, code: &[u8]) -> bool {
        code.last_chunk::<4>().is_some_and(|last| is_one_of(self.upper_sp_loads, last))
    }

    pub fn saves_to_stack(&self, instruction: &[u8]) -> bool {
        is_one_of(self.saves, instruction)
    }

    pub fn may_be_jump(&self, instruction: &[u8]) -> bool {
        is_one_of(self.also_jumps, instruction)
    }

    pub fn is_near_call(&self, instruction: &[u8]) -> bool {
        is_one_of(self.near_calls, instruction)
    }

    pub fn replaces_return_address(&self, instruction: &[u8]) -> bool {
        is_one_of(self.return_address_stores, instruction)
    }

    pub fn takes_sp_from_register(&self, instruction: &[u8]) -> bool {
        is_one_of(self.from_register, instruction)
    }
}

pub(super) const RISCV: Control = Control {
    returns: &[
        bits(0x000d_ffff, 0x8067), // jr ra, jr t0
        bits(0xfdff, 0x8082),      // their compressed forms
        bits(0xfd03, 0xbc02),      // cm.popret, cm.popretz
    ],
    // sret, mret
    trap_returns: &[bits(0xdfff_ffff, 0x1020_0073)],
    // jal, and the jalr that follows an auipc
    direct_calls: &[(4, bits(0xfff, 0x0ef)), (4, bits(0xf_ffff, 0x80e7))],
    writes_sp: &[
        bits(0xfff, 0x103),   // loads
        bits(0xfff, 0x173),   // reads of a CSR
        bits(0xfdb, 0x113),   // arithmetic, lui, auipc
        bits(0xff83, 0x8102), // c.mv
        bits(0xcf83, 0x4102), // c.lwsp, c.ldsp
    ],
    from_register: &[bits(0xfdb, 0x113), bits(0xff83, 0x8102)],
    also_jumps: &[bits(!0, 0x2_8067), bits(0xffff, 0x8282)],
    near_calls: &[],
    return_address_stores: &[],
    stays_on_stack: &[bits(0xf_805f, 0x1_0013), bits(0xf_805f, 0x4_0013), bits(0xffff, 0x8122)],
    stack_move: stack_moves::riscv,
    sp_copies: [
        &[bits(0xf_f05f, 0x1_0013), bits(0xf07f, 0x800a), bits(0xf_f07f, 0x1_5013)],
        &[bits(0xfff, 0x413), bits(0xfdf, 0x113), bits(0xffff, 0x840a)],
    ],
    upper_sp_loads: &[bits(0xfdf, 0x117)],
    saves: &[bits(0xf_807f, 0x1_0023), bits(0xc003, 0xc002)],
};

pub(super) const AARCH64: Control = Control {
    // ret and eret, each with its signed forms
    returns: &[bits(0xffff_f000, 0xd65f_0000)],
    trap_returns: &[bits(0xffff_f3e0, 0xd69f_03e0)],
    direct_calls: &[(4, bits(0xfc00_0000, 0x9400_0000))],
    // add and sub, of an immediate and of a register
    writes_sp: &[bits(0xbf80_001f, 0x9100_001f), bits(0xbfe0_001f, 0x8b20_001f)],
    from_register: &[bits(0x1f, 0x1f)],
    also_jumps: &[],
    near_calls: &[],
    return_address_stores: &[],
    stays_on_stack: &[bits(0x3a0, 0x3a0)],
    stack_move: stack_moves::aarch64,
    sp_copies: [
        &[bits(0xbf80_03e0, 0x9100_03e0), bits(0xbfe0_03e0, 0x8b20_03e0)],
        &[bits(0x1d, 0x1d)],
    ],
    upper_sp_loads: &[],
    saves: &[bits(0x0a40_03e0, 0x0800_03e0)],
};

pub(super) const X86_64: Control = Control {
    returns: &[bits(0xfe, 0xc2)],
    // iret, sysret, sysexit, rsm
    trap_returns: &[
        bits(0xff, 0xcf),
        bits(0xffff, 0x070f),
        bits(0xffff, 0x350f),
        bits(0xffff, 0xaa0f),
    ],
    direct_calls: &[(5, bits(0xff, 0xe8))],
    writes_sp: &[
        bits(0x38_fffc, 0x20_8b48),     // mov from memory
        bits(0x38ff_fcfe, 0x208b_4864), // the same, through fs or gs
        bits(0xc7_fffb, 0xc4_8948),     // mov from a register
        bits(0x38_fffc, 0x20_8748),     // xchg
        bits(0xc7_fffb, 0xc4_8748),
        bits(0xff, 0x5c), // pop
        bits(0xff, 0xbc), // mov of a constant
        bits(0xffff, 0xbc48),
        bits(0xff_ffff, 0xc4_c748),
        bits(0xff_ffff, 0x25_8d48), // lea from rip
        bits(0xffff, 0xcf48),       // iret
    ],
    from_register: &[bits(0xc7_fffb, 0xc4_8948), bits(0xf8_fffc, 0xe0_8b48)],
    also_jumps: &[],
    near_calls: &[bits(0xffff_f0ff, 0xe8)],
    return_address_stores: &[bits(0xffc7_fffb, 0x2404_8948)],
    stays_on_stack: &[bits(0xff_ffff, 0xec_8948), bits(0xff_ffff, 0xe5_8b48)],
    stack_move: stack_moves::x86,
    sp_copies: [&[bits(0xf8_fffe, 0xe0_8948)], &[bits(0xff_ffff, 0xe5_8948)]],
    upper_sp_loads: &[],
    saves: &[],
};

pub(super) const I386: Control = Control {
    // These are the instructions of x86-64, without their REX prefix.
    writes_sp: &[
        bits(0x38ff, 0x208b),
        bits(0x38_fffe, 0x20_8b64),
        bits(0xc7ff, 0xc489),
        bits(0x38ff, 0x2087),
        bits(0xc7ff, 0xc487),
        bits(0xff, 0x5c),
        bits(0xff, 0xbc),
    ],
    from_register: &[bits(0xc7ff, 0xc489), bits(0xf8ff, 0xe08b)],
    return_address_stores: &[bits(0xff_c7ff, 0x24_0489)],
    stays_on_stack: &[bits(0xffff, 0xec89), bits(0xffff, 0xe58b)],
    sp_copies: [&[bits(0xf8ff, 0xe089)], &[bits(0xffff, 0xe589)]],
    ..X86_64
};

pub(super) const LOONGARCH64: Control = Control {
    // jr ra, and ertn
    returns: &[bits(!0, 0x4c00_0020)],
    trap_returns: &[bits(!0, 0x0648_3800)],
    direct_calls: &[(4, bits(0xfc00_0000, 0x5400_0000))],
    writes_sp: &[
        bits(0xffc0_001f, 0x28c0_0003), // ld.d
        bits(0xff00_001f, 0x2600_0003), // ldptr.d
        bits(0xff00_001f, 0x0400_0003), // reads of a CSR
        bits(0xfff0_001f, 0x0010_0003), // arithmetic on registers
        bits(0xffc0_001f, 0x02c0_0003), // addi.d
    ],
    from_register: &[bits(0xfff0_001f, 0x0010_0003), bits(0xffc0_001f, 0x02c0_0003)],
    also_jumps: &[],
    near_calls: &[],
    return_address_stores: &[],
    stays_on_stack: &[bits(0xfc00_03e0, 3 << 5), bits(0xfc00_03e0, 22 << 5)],
    stack_move: stack_moves::loongarch,
    sp_copies: [
        &[
            bits(0xfff0_03e0, 0x0010_0060),
            bits(0xffc0_03e0, 0x02c0_0060),
            bits(0xffff_03e0, 0x0045_0060),
        ],
        &[bits(0x1f, 22), bits(0x1f, 3)],
    ],
    upper_sp_loads: &[bits(0xf000_001f, 0x1000_0003)],
    saves: &[bits(0xff00_03e0, 0x2900_0060)],
};

/// A Cortex-M has no instruction that returns from a trap. Any return to `EXC_RETURN` does.
pub(super) const THUMB: Control = Control {
    returns: &[
        bits(0xffff, 0x4770),           // bx lr
        bits(0xffff, 0x46f7),           // mov pc, lr
        bits(0xff00, 0xbd00),           // pop
        bits(0x8000_ffff, 0x8000_e8bd), // pop.w
        bits(0xff00_ffff, 0xfb00_f85d), // ldr pc, [sp], #n
    ],
    trap_returns: &[
        bits(0xff00_ffff, 0x8f00_f3de), // subs pc, lr
        bits(0xffff_ffd0, 0xc000_e810), // rfedb
        bits(0xffff_ffd0, 0xc000_e990), // rfeia
    ],
    direct_calls: &[(4, bits(0xc000_f800, 0xc000_f000))],
    writes_sp: &[
        bits(0xff87, 0x4685),           // mov
        bits(0xf000_ff70, 0xd000_f850), // ldr
        bits(0xfffe_fff0, 0x8808_f380), // msr msp, msr psp
    ],
    from_register: &[bits(0xff87, 0x4685)],
    also_jumps: &[],
    near_calls: &[],
    return_address_stores: &[],
    stays_on_stack: &[bits(0xffff, 0x46bd)],
    stack_move: stack_moves::thumb,
    sp_copies: [
        &[bits(0xff78, 0x4668), bits(0xffef, 0xebad), bits(0xfbef, 0xf1ad)],
        &[bits(0xffff, 0x466f), bits(0x0f00_f000, 0x0d00_e000), bits(0x0f00_f000, 0x0d00_f000)],
    ],
    upper_sp_loads: &[],
    saves: &[],
};

pub(super) const ARM: Control = Control {
    returns: &[
        bits(0x0fff_ffff, 0x012f_ff1e), // bx lr
        bits(0x0fff_ffff, 0x01a0_f00e), // mov pc, lr
        bits(0x0fff_8000, 0x08bd_8000), // pop
        bits(0x0fff_f000, 0x049d_f000), // ldr pc, [sp], #n
    ],
    trap_returns: &[
        bits(0x0dff_f000, 0x005e_f000), // subs pc, lr
        bits(0x0fff_ffff, 0x01b0_f00e), // movs pc, lr
        bits(0x0e50_8000, 0x0850_8000), // ldm with pc and ^
        bits(0xfe50_ffff, 0xf810_0a00), // rfe
        bits(0x0fff_ffff, 0x0160_006e), // eret
    ],
    direct_calls: &[(4, bits(0x0e00_0000, 0x0a00_0000))],
    writes_sp: &[
        bits(0x0fef_fff0, 0x01a0_d000), // mov
        bits(0x0c50_f000, 0x0410_d000), // ldr
        bits(0x0e50_2000, 0x0810_2000), // ldm
        bits(0x0fe0_f000, 0x0280_d000), // add of a constant
        bits(0x0fe0_f000, 0x0240_d000), // sub of a constant
        bits(0x0fb0_f000, 0x0300_d000), // movw, movt
    ],
    from_register: &[bits(0x0fef_fff0, 0x01a0_d000)],
    also_jumps: &[],
    near_calls: &[],
    return_address_stores: &[],
    stays_on_stack: &[
        bits(0x0f2f_f000, 0x020d_d000),
        bits(0x0f2f_f000, 0x020b_d000),
        bits(0x0fef_ffff, 0x01a0_d00b),
        bits(0x0e1f_0000, 0x081b_0000),
        bits(0x0e1f_0000, 0x081d_0000),
    ],
    stack_move: stack_moves::arm,
    sp_copies: [
        &[bits(0x0fef_0fff, 0x01a0_000d), bits(0x0def_0000, 0x004d_0000)],
        &[bits(0xf000, 0xb000), bits(0xf000, 0xd000)],
    ],
    upper_sp_loads: &[],
    saves: &[],
};
