//! Rules from `.ARM.exidx`, as the assembler writes it.

use qperf_ci::Target::{Arm, CortexM};

use crate::annotated::check;

/// The personality routines that the tables refer to, though nothing here runs them.
const ROUTINES: &str = "
    .globl __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1, routine
    __aeabi_unwind_cpp_pr0 = 0; __aeabi_unwind_cpp_pr1 = 0; routine = 0
";

/// The size of the frame is in a register, so that the instructions do not tell it.
fn function(directives: &str, rule: &str) -> String {
    format!(
        "{ROUTINES}
        func described
        .fnstart
        {directives}
        sub sp, sp, r4
        bl described | {rule}
        add sp, sp, r4
        bx lr
        .fnend"
    )
}

#[test]
fn a_frame_that_the_instructions_hide_is_found_in_each_form_of_entry() {
    let long = ".save {r0, r1} \n .save {r4, r6, r11, lr} \n .vsave {d8, d9} \n .pad #6000";
    for (directives, rule) in [
        (".save {r4, r5, lr} \n .pad #20", "stated sp+32 [cfa-4] r11"),
        (".save {r11, lr} \n .setfp r11, sp, #4 \n .pad #64", "stated r11+4 [cfa-4] [cfa-8]"),
        (long, "stated sp+6040 [cfa-12] [cfa-16]"),
        (&format!(".personality routine \n {long}"), "stated sp+6040 [cfa-12] [cfa-16]"),
        (".cantunwind", "no rule"),
    ] {
        check(Arm, &function(directives, rule));
    }
    check(CortexM, &function(".save {r7, lr} \n .pad #8", "stated sp+16 [cfa-4] [cfa-8]"));
}

#[test]
fn a_prologue_and_an_epilogue_are_not_taken_for_the_body() {
    let source = "
        func described
        .fnstart
        .save {r4, lr}
        push {r4, lr} | sp lr r11
        pop {r4, lr}  | sp+8 [cfa-4] r11
        bx lr         | sp lr r11
        .fnend
    ";
    check(Arm, &[ROUTINES, source].concat());
}
