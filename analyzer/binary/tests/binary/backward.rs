//! Rules that are derived by working back from an exit, as for trap handlers.

use qperf_ci::Target::{Aarch64, Loongarch64, Riscv64, X86_64};

use crate::annotated::check;

#[test]
fn a_handler_finds_the_interrupted_registers_wherever_they_are_at_the_time() {
    check(
        Riscv64,
        "func vector
            addi sp, sp, -32   | trap sp trap_pc fp link=ra
            sd ra, 0(sp)       | trap sp+32 trap_pc fp link=ra
            csrr t0, sepc      | trap sp+32 trap_pc fp link=[sp]
            sd t0, 8(sp)       | trap sp+32 t0 fp link=[sp]
            jalr s1            | trap sp+32 [sp+8] fp link=[sp]
            ld t0, 8(sp)       | trap sp+32 [sp+8] fp link=[sp]
            csrw sepc, t0      | trap sp+32 t0 fp link=[sp]
            ld ra, 0(sp)       | trap sp+32 trap_pc fp link=[sp]
            addi sp, sp, 32    | trap sp+32 trap_pc fp link=ra
            sret               | trap sp trap_pc fp link=ra",
    );
    check(
        Aarch64,
        "func vector
            stp x29, x30, [sp, -32]!   | trap sp trap_pc x29 link=x30 user_sp=user_sp
            mrs x0, elr_el1
            mrs x1, sp_el0
            stp x0, x1, [sp, 16]       | trap sp+32 x0 [sp] link=[sp+8] user_sp=x1
            blr x19                    | trap sp+32 [sp+16] [sp] link=[sp+8] user_sp=[sp+24]
            ldp x0, x1, [sp, 16]
            msr elr_el1, x0
            msr sp_el0, x1
            ldp x29, x30, [sp], 32
            eret                       | trap sp trap_pc x29 link=x30 user_sp=user_sp",
    );
    check(
        Loongarch64,
        "func vector
            addi.d $sp, $sp, -16   | trap r3 trap_pc r22 link=r1
            csrrd $t0, 6
            st.d $t0, $sp, 8       | trap r3+16 r12 r22 link=r1
            ld.d $t0, $sp, 8       | trap r3+16 [r3+8] r22 link=r1
            csrwr $t0, 6
            addi.d $sp, $sp, 16
            ertn                   | trap r3 trap_pc r22 link=r1",
    );
}

#[test]
fn an_x86_handler_reads_the_frame_that_the_processor_pushed() {
    check(
        X86_64,
        "func vector
            push rbp   | trap switches [rsp+24] [rsp] rbp
            push rax   | trap switches [rsp+32] [rsp+8] [rsp]
            call rbx   | trap switches [rsp+40] [rsp+16] [rsp+8]
            pop rax
            pop rbp
            iretq      | trap switches [rsp+24] [rsp] rbp",
    );
}

#[test]
fn the_trap_pc_outlives_a_call_only_if_no_other_code_writes_it() {
    let handler = |pc| {
        format!(
            "func vector
                jalr s1   | trap sp {pc} fp
                sret      | trap sp trap_pc fp link=ra"
        )
    };
    check(Riscv64, &handler("trap_pc"));
    check(Riscv64, &format!("{} \n func other \n csrw sepc, a0 \n ret", handler("?")));
}

#[test]
fn a_handler_that_may_switch_tasks_is_on_top_of_the_task_that_it_interrupted() {
    check(
        Riscv64,
        "func vector
            mv a0, sp
            jalr s1          | trap sp+16 [sp+8] fp link=[sp]
            mv sp, a0        | trap switches a0+16 [a0+8] fp link=[a0]
            ld t0, 8(sp)
            csrw sepc, t0
            ld ra, 0(sp)
            addi sp, sp, 16
            sret",
    );
}

#[test]
fn a_handler_with_no_way_out_is_a_trap_with_an_unknown_caller() {
    check(Riscv64, "func vector \n csrr a0, sepc | trap ? ? ? \n 1: j 1b | trap ? ? ?");
}

#[test]
fn code_under_no_function_is_unwound_from_its_return() {
    check(
        Riscv64,
        "label:
            ld ra, 8(sp)      | sp+16 [sp+8] fp
            addi sp, sp, 16   | sp+16 ra fp
            ret               | sp ra fp",
    );
}

#[test]
fn a_saved_frame_is_not_read_before_the_page_tables_that_map_it_are_set() {
    check(
        Riscv64,
        "func resume
            csrw satp, a1   | trap ? ? fp link=ra
            ld t0, 8(a0)    | trap switches [a0] [a0+8] fp link=ra
            csrw sepc, t0
            ld sp, 0(a0)
            sret",
    );
}
