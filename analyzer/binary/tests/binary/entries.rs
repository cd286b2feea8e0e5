//! Telling a function's entries from the rounds of a loop that starts at its first instruction.

use qperf_binary::{Function, sets_frame_pointer};
use qperf_ci::Target::{self, Aarch64, CortexM, X86_64};

use crate::assemble::{START, assemble};

/// The body can jump to the function's start as `f`.
fn function(target: Target, body: &str) -> Function {
    let source = format!(".type f, %function \n f: {body} \n .type next, %function \n next: nop");
    let binary = &assemble(target, &source, &[]).binary;
    Function::at(binary, &binary.symbols(), START)
}

/// `counts` says how often each instruction ran. They are all `length` bytes long.
fn entries(function: &Function, length: u64, counts: &[u64]) -> Option<u64> {
    function.entries(|address| counts[((address - START) / length) as usize])
}

#[test]
fn only_jumps_to_the_first_instruction_are_back_jumps() {
    let function = function(Aarch64, "nop; 1: cbz x0, f; cbz x1, 1b; bl f; b f; b next");
    let jumps: Vec<_> =
        function.back_jumps().map(|it| (it.start - START, it.end - START)).collect();
    assert_eq!(jumps, [(4, 8), (16, 20)]);
}

#[test]
fn recursion_and_inner_loops_leave_the_count_alone() {
    let function = function(Aarch64, "cbz x0, 2f; 1: cbnz x1, 1b; bl f; 2: ret");
    assert_eq!(entries(&function, 4, &[7, 50, 4, 7]), Some(7));
}

#[test]
fn rounds_are_not_entries() {
    // There are three calls, with 30 rounds in all.
    let by_branch = function(Aarch64, "sub x0, x0, 1; cbnz x0, f; ret");
    assert_eq!(entries(&by_branch, 4, &[30, 30, 3]), Some(3));
    let by_jump = function(Aarch64, "cbz x0, 1f; b f; 1: nop; ret");
    assert_eq!(entries(&by_jump, 4, &[30, 27, 3, 3]), Some(3));
}

#[test]
fn other_ways_to_the_instruction_after_the_loop_are_accounted_for() {
    // Of five calls, two leave by the first branch and three fall out of the loop.
    let function = function(Aarch64, "cbz x1, 1f; nop; cbnz x0, f; 1: ret");
    assert_eq!(entries(&function, 4, &[32, 30, 30, 5]), Some(5));
}

#[test]
fn a_jump_under_if_then_counts_as_a_branch() {
    let function = function(CortexM, "subs r0, 1 \n it ne \n bne.n f \n bx lr");
    assert_eq!(entries(&function, 2, &[30, 30, 30, 3]), Some(3));
}

#[test]
fn counts_that_cannot_tell_give_no_answer() {
    let with_table = function(Aarch64, "cbnz x0, f; nop; br x1");
    assert_eq!(entries(&with_table, 4, &[30, 5, 5]), None);
    let falling_out = function(Aarch64, "nop; cbnz x0, f");
    assert_eq!(entries(&falling_out, 4, &[30, 30]), None);
}

#[test]
fn counting_that_stops_after_a_back_jump_gives_no_negative_count() {
    assert_eq!(entries(&function(Aarch64, "nop; b f"), 4, &[9, 10]), Some(0));
}

#[test]
fn a_frame_pointer_is_set_from_the_stack_pointer() {
    for (prologue, is_set) in [("mov rbp, rsp", true), ("mov rbp, rdi", false)] {
        let code = assemble(X86_64, &format!("push rbp; {prologue}"), &[]);
        assert_eq!(
            sets_frame_pointer(&code.binary, &code.binary.symbols(), &(START..START + 4)),
            is_set,
            "{prologue}"
        );
    }
}
