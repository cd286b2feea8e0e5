//! The translation of Linux's ORC tables. No CFI here has a frame, so a stated rule with one
//! can only have come from a table.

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
    UNDEFINED = 0; REG_BP = 4; SP_INDIRECT = 9
"#;
const HEADER: &str = ".pushsection .orc_header; .byte 0; .popsection\n";
const SINCE_6_4: &str = "END_OF_STACK = 1; BY_CALL = 2; REGS = 3; REGS_PARTIAL = 4\n";
const BEFORE_6_4: &str = "BY_CALL = 0; REGS = 1; REGS_PARTIAL = 2; END_OF_STACK = 4\n";
const SINCE_7_2: &str = "REG_SP = 3; REG_DI = 5; PREV_SP = 8; BP_INDIRECT = 10\n";
const BEFORE_7_2: &str = "PREV_SP = 1; REG_DI = 3; REG_SP = 5; BP_INDIRECT = 8\n";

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
fn every_layout_gives_the_same_rules_with_a_header_or_without() {
    for layout in [[BEFORE_6_4, BEFORE_7_2], [SINCE_6_4, BEFORE_7_2], [SINCE_6_4, SINCE_7_2]] {
        for header in [HEADER, ""] {
            check(X86_64, &[MACROS, &layout.concat(), header, EVERY_KIND].concat());
        }
    }
}

#[test]
fn a_frame_can_be_found_through_other_registers_and_through_memory() {
    let source = "
        func described
        orc REG_SP, 8, UNDEFINED, 0, BY_CALL
        nop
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
    for registers in [BEFORE_7_2, SINCE_7_2] {
        check(X86_64, &[MACROS, SINCE_6_4, registers, source].concat());
    }
}

#[test]
fn orc_wins_over_cfi_and_over_an_entry_that_only_closes_a_section() {
    let source = "
        func described
        .cfi_startproc
        orc REG_SP, 8, UNDEFINED, 0, BY_CALL
        nop
        orc REG_SP, 72, UNDEFINED, 0, BY_CALL
        orc UNDEFINED, 0, UNDEFINED, 0, 0
        nop   | stated rsp+72 [cfa-8] rbp
        orc REG_SP, 8, UNDEFINED, 0, BY_CALL
        .cfi_endproc
    ";
    check(X86_64, &[MACROS, SINCE_6_4, BEFORE_7_2, source].concat());
}

#[test]
fn a_table_that_the_code_does_not_bear_out_is_ignored() {
    for entries in [["6, 8", "6, 16"], ["REG_SP, 1", "REG_SP, 2"], ["REG_SP, 8", "REG_SP, 8"]] {
        let [first, second] = entries.map(|it| format!("orc {it}, UNDEFINED, 0, BY_CALL"));
        let source = format!(
            "func described
            {first}
            push rbx | rsp+8 [cfa-8] rbp
            {second}
            pop rbx  | rsp+16 [cfa-8] rbp
            ret
            {first}"
        );
        check(X86_64, &[MACROS, SINCE_6_4, BEFORE_7_2, &source].concat());
    }
}
