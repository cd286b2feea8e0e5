//! The translation of DWARF call frame information. The instructions here are mostly `nop`, so a
//! rule can only have come from the directives.

use qperf_ci::Target::{Aarch64, CortexM, Riscv64, X86_64};

use crate::annotated::check;

#[test]
fn both_sections_give_the_frame_and_the_saved_registers() {
    for section in [".eh_frame", ".debug_frame"] {
        let source = format!(
            ".cfi_sections {section}
             func described
                .cfi_startproc
                nop   | stated sp ra fp
                .cfi_def_cfa_offset 48
                nop   | stated sp+48 ra fp
                .cfi_offset ra, -8
                .cfi_offset s0, -16
                nop   | stated sp+48 [cfa-8] [cfa-16]
                .cfi_remember_state
                .cfi_def_cfa s0, 0
                .cfi_register ra, t0
                nop   | stated fp t0 [cfa-16]
                .cfi_restore_state
                .cfi_same_value s0
                nop   | stated sp+48 [cfa-8] fp
                .cfi_endproc"
        );
        check(Riscv64, &source);
    }
}

#[test]
fn a_slot_below_the_stack_pointer_has_been_popped() {
    check(
        X86_64,
        "func popped
            .cfi_startproc
            .cfi_def_cfa_offset 16
            .cfi_offset rbp, -16
            nop   | stated rsp+16 [cfa-8] [cfa-16]
            .cfi_def_cfa_offset 8
            nop   | stated rsp+8 [cfa-8] rbp
            .cfi_endproc",
    );
}

#[test]
fn an_undefined_return_address_is_a_root() {
    check(
        Riscv64,
        "func f \n .cfi_startproc \n .cfi_undefined ra \n nop | stated root \n .cfi_endproc",
    );
}

#[test]
fn a_frame_that_only_an_expression_gives_is_derived_instead() {
    // The escape is DW_CFA_def_cfa_expression, with the expression DW_OP_breg2 64.
    check(
        Riscv64,
        "func computed
            .cfi_startproc
            .cfi_escape 0x0f, 3, 0x72, 0xc0, 0
            ret   | sp ra fp
            .cfi_endproc",
    );
}

#[test]
fn signing_the_return_address_does_not_end_the_description() {
    check(
        Aarch64,
        "func signed
            .cfi_startproc
            paciasp
            .cfi_negate_ra_state
            .cfi_def_cfa_offset 16
            .cfi_offset x30, -8
            nop   | stated sp+16 [cfa-8] x29
            .cfi_endproc",
    );
}

#[test]
fn thumb_has_four_byte_addresses() {
    check(
        CortexM,
        ".cfi_sections .debug_frame
         func small
            .cfi_startproc
            nop   | stated sp lr r7
            .cfi_def_cfa_offset 8
            .cfi_offset lr, -4
            nop   | stated sp+8 [cfa-4] r7
            .cfi_endproc",
    );
}
