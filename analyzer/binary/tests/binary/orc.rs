//! The translation of Linux's ORC tables. The instructions here are all `nop`, so a stated rule can
//! only have come from a table.

use qperf_ci::Target::X86_64;

use crate::annotated::check;

/// `orc` writes an `orc_entry` for the next instruction. The register numbers are the kernel's.
const MACROS: &str = r#"
    .macro orc sp_reg, sp_offset, bp_reg, bp_offset, flags
    9:
    .pushsection .orc_unwind_ip, "a"
    .long 9b - .
    .popsection
    .pushsection .orc_unwind, "a"
    .short \sp_offset, \bp_offset
    .byte \sp_reg + 16 * \bp_reg, \flags
    .popsection
    .endm
    UNDEFINED = 0; PREV_SP = 1; REG_DI = 3; REG_BP = 4; REG_SP = 5; BP_INDIRECT = 8; SP_INDIRECT = 9
"#;
const SINCE_6_4: &str = "
    .pushsection .orc_header; .byte 0; .popsection
    END_OF_STACK = 1; BY_CALL = 2; REGS = 3; REGS_PARTIAL = 4
";
const BEFORE_6_4: &str = "BY_CALL = 0; REGS = 1; REGS_PARTIAL = 2; END_OF_STACK = 4";

/// In `pt_regs`, rbp is at 32, rip at 128 and rsp at 152. The processor pushes only from rip on.
const EVERY_KIND: &str = "
    func described
    orc REG_SP, 8, UNDEFINED, 0, BY_CALL
    nop   | stated rsp+8 [cfa-8] rbp
    orc REG_SP, 24, PREV_SP, -16, BY_CALL
    nop   | stated rsp+24 [cfa-8] [cfa-16]
    nop   | stated rsp+24 [cfa-8] [cfa-16]
    orc REG_SP, 8, UNDEFINED, 0, REGS
    nop   | stated trap switches [rsp+160] [rsp+136] [rsp+40]
    orc REG_SP, 8, UNDEFINED, 0, REGS_PARTIAL
    nop   | stated trap switches [rsp+32] [rsp+8] rbp
    orc UNDEFINED, 0, UNDEFINED, 0, END_OF_STACK
    nop   | stated root
    orc UNDEFINED, 0, UNDEFINED, 0, 0
    nop   | no rule
";

#[test]
fn both_numberings_give_the_same_rules() {
    for version in [SINCE_6_4, BEFORE_6_4] {
        check(X86_64, &[MACROS, version, EVERY_KIND].concat());
    }
}

#[test]
fn a_frame_can_be_found_through_other_registers_and_through_memory() {
    let source = "
        func described
        .rept 6
        orc REG_SP, 8, UNDEFINED, 0, BY_CALL
        nop
        .endr
        orc REG_BP, 16, PREV_SP, -16, BY_CALL
        nop   | stated switches rbp+16 [cfa-8] [cfa-16]
        orc SP_INDIRECT, 32, UNDEFINED, 0, BY_CALL
        nop   | stated switches [rsp]+32 [cfa-8] rbp
        orc BP_INDIRECT, -24, REG_BP, 0, BY_CALL
        nop   | stated switches [rbp-24] [cfa-8] [rbp]
        orc REG_DI, 0, UNDEFINED, 0, BY_CALL
        nop   | stated switches rdi [cfa-8] rbp
        orc UNDEFINED, 0, UNDEFINED, 0, 0
    ";
    check(X86_64, &[MACROS, SINCE_6_4, source].concat());
}

#[test]
fn orc_wins_over_cfi_and_over_an_entry_that_only_closes_a_section() {
    let source = "
        func described
        .cfi_startproc
        orc REG_SP, 72, UNDEFINED, 0, BY_CALL
        orc UNDEFINED, 0, UNDEFINED, 0, 0
        nop   | stated rsp+72 [cfa-8] rbp
        orc REG_SP, 8, UNDEFINED, 0, BY_CALL
        .cfi_endproc
    ";
    check(X86_64, &[MACROS, SINCE_6_4, source].concat());
}

#[test]
fn a_table_with_an_unknown_layout_is_ignored() {
    let source = "
        func described
        orc REG_DI, 0, UNDEFINED, 0, BY_CALL
        ret   | rsp+8 [cfa-8] rbp
        orc REG_DI, 0, UNDEFINED, 0, BY_CALL
    ";
    check(X86_64, &[MACROS, SINCE_6_4, source].concat());
}
