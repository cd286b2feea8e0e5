//! Rules that are derived by following a function from its entry.

use qperf_ci::Target::{Aarch64, Arm, CortexM, Loongarch64, Riscv32, Riscv64, X86_64};

use crate::annotated::check;

#[test]
fn a_leaf_has_its_return_address_where_the_call_left_it() {
    check(Riscv64, "func leaf \n addi a0, a0, 1 | sp ra fp \n ret | sp ra fp");
    check(Riscv32, "func leaf \n addi a0, a0, 1 | sp ra fp \n ret | sp ra fp");
    check(Aarch64, "func leaf \n add x0, x0, 1 | sp x30 x29 \n ret | sp x30 x29");
    check(CortexM, "func leaf \n adds r0, 1 | sp lr r7 \n bx lr | sp lr r7");
    check(Loongarch64, "func leaf \n addi.d $a0, $a0, 1 | r3 r1 r22 \n ret | r3 r1 r22");
    check(X86_64, "func leaf \n inc eax | rsp+8 [cfa-8] rbp \n ret | rsp+8 [cfa-8] rbp");
}

#[test]
fn each_step_of_a_prologue_and_an_epilogue_has_its_own_rule() {
    check(
        Riscv64,
        "func steps
            addi sp, sp, -32     | sp ra fp
            sd ra, 24(sp)        | sp+32 ra fp
            sd s0, 16(sp)        | sp+32 [cfa-8] fp
            addi sp, sp, -1024   | sp+32 [cfa-8] [cfa-16]
            jalr a0              | sp+1056 [cfa-8] [cfa-16]
            addi sp, sp, 1024    | sp+1056 [cfa-8] [cfa-16]
            ld ra, 24(sp)        | sp+32 [cfa-8] [cfa-16]
            ld s0, 16(sp)
            addi sp, sp, 32
            ret                  | sp ra fp",
    );
    check(
        Aarch64,
        "func steps
            paciasp                       | sp x30 x29
            stp x29, x30, [sp, -32]!      | sp x30 x29
            sub sp, sp, 1, lsl 12         | sp+32 [cfa-24] [cfa-32]
            blr x0                        | sp+4128 [cfa-24] [cfa-32]
            add sp, sp, 1, lsl 12
            ldp x29, x30, [sp], 32        | sp+32 [cfa-24] [cfa-32]
            retaa                         | sp x30 x29",
    );
    check(
        X86_64,
        "func steps
            push rbp        | rsp+8 [cfa-8] rbp
            push rbx        | rsp+16 [cfa-8] [cfa-16]
            sub rsp, 40     | rsp+24 [cfa-8] [cfa-16]
            call rdi        | rsp+64 [cfa-8] [cfa-16]
            add rsp, 40
            pop rbx         | rsp+24 [cfa-8] [cfa-16]
            pop rbp         | rsp+16 [cfa-8] [cfa-16]
            ret             | rsp+8 [cfa-8] rbp",
    );
    check(
        CortexM,
        "func steps
            push {r4, r7, lr}   | sp lr r7
            vpush {d8, d9}      | sp+12 [cfa-4] [cfa-8]
            sub sp, 8           | sp+28 [cfa-4] [cfa-8]
            blx r0              | sp+36 [cfa-4] [cfa-8]
            add sp, 8
            vpop {d8, d9}       | sp+28 [cfa-4] [cfa-8]
            pop {r4, r7, pc}    | sp+12 [cfa-4] [cfa-8]",
    );
    check(
        Loongarch64,
        "func steps
            addi.d $sp, $sp, -16   | r3 r1 r22
            st.d $ra, $sp, 8       | r3+16 r1 r22
            jirl $ra, $a0, 0       | r3+16 [cfa-8] r22
            ld.d $ra, $sp, 8
            addi.d $sp, $sp, 16
            ret                    | r3 r1 r22",
    );
}

#[test]
fn a_frame_too_large_for_an_immediate_is_measured_through_a_register() {
    check(
        Riscv32,
        "func large
            lui t0, 2
            addi t0, t0, 16
            sub sp, sp, t0    | sp ra fp
            add sp, sp, t0    | sp+8208 ra fp
            ret               | sp ra fp",
    );
}

#[test]
fn the_frame_pointer_takes_over_while_the_stack_has_a_dynamic_size() {
    check(
        Riscv64,
        "func dynamic
            addi sp, sp, -16
            sd ra, 8(sp)
            sd s0, 0(sp)
            addi s0, sp, 16
            sub sp, sp, a0     | sp+16 [cfa-8] [cfa-16]
            jalr a1            | switches fp [cfa-8] [cfa-16]
            addi sp, s0, -16   | switches fp [cfa-8] [cfa-16]
            ld ra, 8(sp)       | sp+16 [cfa-8] [cfa-16]
            ld s0, 0(sp)
            addi sp, sp, 16
            ret                | sp ra fp",
    );
    check(
        X86_64,
        "func aligned
            push rbp
            mov rbp, rsp
            and rsp, -64    | rsp+16 [cfa-8] [cfa-16]
            call rdi        | switches rbp+16 [cfa-8] [cfa-16]
            leave           | switches rbp+16 [cfa-8] [cfa-16]
            ret             | rsp+8 [cfa-8] rbp",
    );
}

#[test]
fn a_dynamic_stack_without_a_frame_pointer_gets_no_rule() {
    check(
        Aarch64,
        "func dynamic
            sub sp, sp, x0   | sp x30 x29
            nop              | no rule
            add sp, sp, x0   | no rule
            ret",
    );
}

#[test]
fn code_after_an_early_return_keeps_the_frame_of_the_path_that_leads_to_it() {
    check(
        Riscv64,
        "func early
            beqz a0, 2f        | sp ra fp
            addi sp, sp, -16
            sd ra, 8(sp)
            bnez a1, 1f
            addi sp, sp, 16
            ret                | sp ra fp
         1: jalr a2            | sp+16 [cfa-8] fp
            ld ra, 8(sp)
            addi sp, sp, 16
         2: ret                | sp ra fp",
    );
    check(
        CortexM,
        "func early
            push {r4, lr}
            cmp r0, 0
            it eq
            popeq {r4, pc}   | sp+8 [cfa-4] r7
            blx r1           | sp+8 [cfa-4] r7
            pop {r4, pc}     | sp+8 [cfa-4] r7",
    );
}

#[test]
fn a_tail_call_has_no_frame_and_does_not_lend_its_state_to_the_callee() {
    check(
        Riscv64,
        "func first
            addi sp, sp, -16
            sd ra, 8(sp)
            jalr a0
            ld ra, 8(sp)       | sp+16 [cfa-8] fp
            addi sp, sp, 16
            tail second        | sp ra fp
         func second
            addi sp, sp, -48   | sp ra fp
            addi sp, sp, 48    | sp+48 ra fp
            ret",
    );
}

#[test]
fn a_call_that_never_returns_does_not_spoil_the_path_behind_it() {
    check(
        X86_64,
        "func checked
            test edi, edi
            jz 1f
            push rax
            call rsi     | rsp+16 [cfa-8] rbp
         1: ret          | rsp+8 [cfa-8] rbp",
    );
}

#[test]
fn the_cases_of_a_jump_table_have_the_frame_of_the_jump() {
    check(
        Aarch64,
        "func dispatch
            str x30, [sp, -16]!
            br x0
            blr x1              | sp+16 [cfa-16] x29
            brk 1
            ldr x30, [sp], 16   | sp+16 [cfa-16] x29
            ret                 | sp x30 x29",
    );
}

#[test]
fn a_return_address_is_followed_into_another_register() {
    check(
        Aarch64,
        "func moved
            mov x9, x30
            mov x30, 0
            nop      | sp x9 x29
            ret x9   | sp x9 x29",
    );
}

#[test]
fn thumb_saves_with_any_kind_of_store() {
    check(
        CortexM,
        "func saves
            strd r7, lr, [sp, #-16]!  | sp lr r7
            blx r0                    | sp+16 [cfa-12] [cfa-16]
            ldrd r7, lr, [sp], #16    | sp+16 [cfa-12] [cfa-16]
            str lr, [sp, #-8]!        | sp lr r7
            blx r0                    | sp+8 [cfa-8] r7
            ldr pc, [sp], #8          | sp+8 [cfa-8] r7",
    );
}

#[test]
fn the_entry_point_is_a_root_and_a_called_function_never_is() {
    check(
        Riscv64,
        "func _start
            li sp, 4096     | root
            call forever    | root
            unimp
         func forever
            nop             | sp ra fp
            jalr a0         | sp ? ?
         1: j 1b            | sp ? ?",
    );
}

#[test]
fn the_profiler_pops_the_link_register_that_arm_code_pushes_for_it() {
    let source = "
        func framed
        push {r4, lr}
        push {lr}
        bl __gnu_mcount_nc
        bl leaf           | sp+8 [cfa-4] r11
        pop {r4, pc}
        func leaf
        push {lr}
        bl __gnu_mcount_nc
        bx lr             | sp lr r11
        func __gnu_mcount_nc
        mov ip, lr
        pop {lr}
        bx ip
    ";
    check(Arm, source);
}
