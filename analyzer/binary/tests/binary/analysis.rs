//! Which functions keep their CFI, and which are taken for handlers and roots.

use qperf_binary::code_map;
use qperf_ci::Target::{I386, Riscv64, X86_64};
use qperf_format::rule::Entry;

use crate::annotated::check;
use crate::assemble::START;
use crate::assemble::assemble;

#[test]
fn cfi_that_describes_no_epilogue_is_corrected() {
    check(
        Riscv64,
        "func forgetful
            .cfi_startproc
            addi sp, sp, -16
            .cfi_def_cfa_offset 16
            sd ra, 8(sp)
            .cfi_offset ra, -8
            ld ra, 8(sp)      | stated sp+16 [cfa-8] fp
            addi sp, sp, 16
            ret               | stated sp ra fp
            .cfi_endproc",
    );
}

#[test]
fn cfi_with_two_frames_at_the_ends_of_a_jump_is_corrected() {
    check(
        X86_64,
        "func copied
            .cfi_startproc
            push rax
            .cfi_def_cfa_offset 16
            jz 1f
            pop rax
            .cfi_def_cfa_offset 8
            ret
         1: pop rax   | stated rsp+16 [cfa-8] rbp
            ret       | stated rsp+8 [cfa-8] rbp
            .cfi_endproc",
    );
}

#[test]
fn the_empty_cfi_of_a_naked_function_is_never_used() {
    check(
        Riscv64,
        "func naked
            .cfi_startproc
            addi sp, sp, -16   | sp ra fp
            mv sp, a0          | sp+16 ra fp
            sub sp, sp, a1     | ? ? ?
            ret
            .cfi_endproc",
    );
}

#[test]
fn compiled_code_that_starts_a_task_is_no_handler() {
    check(
        Riscv64,
        "func enter_user
            .cfi_startproc
            lui a0, 1       | stated sp ra fp
            csrw sepc, a0   | stated sp ra fp
            sret
            .cfi_endproc",
    );
}

#[test]
fn uncalled_functions_are_handlers_if_they_read_the_trap_pc_and_roots_if_they_never_return() {
    let map = check(
        Riscv64,
        ".option norvc
         func handler
            csrr a0, sepc
            ret
         func root
            jal called
         1: j 1b
         func called
         1: j 1b
         func plain
            ret   | sp ra fp",
    );
    assert_eq!(map.jumped_to, [(START, Entry::Trap), (START + 8, Entry::Root)]);
}

#[test]
fn padding_between_functions_gets_no_rule() {
    check(
        X86_64,
        "func first
            ret   | rsp+8 [cfa-8] rbp
            .size first, 1
            .fill 31, 1, 0x90   | no rule
         func next
            ret   | rsp+8 [cfa-8] rbp",
    );
}

#[test]
fn the_calls_that_a_32_bit_linux_lists_for_patching_are_patchable() {
    let source = "
        call elsewhere
        9: call elsewhere
        elsewhere: ret
        .section __mcount_loc, \"a\"
        .long 9b
    ";
    let map = code_map(&assemble(I386, source, &[]).binary);
    let patchable = Vec::from_iter((0..11).filter(|&index| map.sections[0].is_patchable(index)));
    assert!(patchable.ends_with(&[5, 6, 7, 8, 9]) && !patchable.contains(&0), "{patchable:?}");
}

#[test]
fn the_last_entry_of_a_table_of_patch_sites_may_lack_its_padding() {
    let source = "
        call elsewhere
        8: call elsewhere
        9: call elsewhere
        elsewhere: ret
        .section .parainstructions, \"a\"
        .irp site, 8b, 9b
        .balign 8
        .quad \\site
        .byte 0, 5
        .short 0
        .endr
    ";
    let map = code_map(&assemble(X86_64, source, &[]).binary);
    let patchable = Vec::from_iter((0..16).filter(|&index| map.sections[0].is_patchable(index)));
    assert!(
        patchable.ends_with(&Vec::from_iter(5..15)) && !patchable.contains(&0),
        "{patchable:?}"
    );
}

#[test]
fn a_label_that_only_a_jump_leads_to_is_code_that_functions_share() {
    let source = "
        .global one, other
        one: j shared
        other: nop
        inner: j shared
        shared: ret
    ";
    let symbols = assemble(Riscv64, source, &[]).binary.symbols().symbols;
    let names = Vec::from_iter(symbols.iter().map(|it| it.names[0].as_str()));
    assert!(names.contains(&"shared") && !names.contains(&"inner"), "{names:?}");
}
