//! Each decoder on literal instructions.
//!
//! A row has the bytes in memory order, the assembly, and what the architecture's manual says that
//! it does at address 0x1000. `?` is a value that the decoder does not follow.

use qperf_format::arch::{self, Arch};
use qperf_format::rule::{Register, TRAP_PC, USER_LINK, USER_SP};

use super::effect::{Decoder, Effect, Flow};
use super::isa::{decode_thumb, decoder};

const ADDRESS: u64 = 0x1000;

fn bytes(digits: &str) -> Vec<u8> {
    let digits = digits.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

#[track_caller]
fn check(arch: &Arch, table: &str) {
    check_decoder(arch, decoder(arch, false), table);
}

#[track_caller]
fn check_decoder(arch: &Arch, decoder: Decoder, table: &str) {
    for row in table.trim().lines() {
        let columns: Vec<_> = row.split('|').map(str::trim).collect();
        let (code, mut effects) = (bytes(columns[0]), Vec::new());
        let (length, flow) = decoder(&code, ADDRESS, &mut effects).expect(row);
        assert_eq!((length, &*describe(arch, &effects, flow)), (code.len(), columns[2]), "{row}");
    }
}

fn describe(arch: &Arch, effects: &[Effect], flow: Flow) -> String {
    let name = |register: Register| match register {
        TRAP_PC => "trap_pc",
        USER_SP => "user_sp",
        USER_LINK => "user_link",
        _ => arch.registers.get(usize::from(register)).unwrap_or(&"pc"),
    };
    let sum = |base, offset| match offset {
        0 => name(base).to_owned(),
        _ => format!("{}{offset:+}", name(base)),
    };
    let effects = effects.iter().map(|&effect| match effect {
        Effect::Add { to, from, offset } => format!("{} = {}", name(to), sum(from, offset)),
        Effect::AddScaled { to, from, other, scale } => {
            let sign = if scale < 0 { '-' } else { '+' };
            format!("{} = {}{sign}{}", name(to), name(from), name(other))
        }
        Effect::Set { to, value } => format!("{} = {value}", name(to)),
        Effect::Load { to, base, offset } => format!("{} = [{}]", name(to), sum(base, offset)),
        Effect::Store { from, base, offset } => format!("[{}] = {}", sum(base, offset), name(from)),
        Effect::Clobber(register) => format!("{} = ?", name(register)),
    });
    let flow = match flow {
        Flow::Next => None,
        Flow::Call(None) => Some("call".into()),
        Flow::Call(Some(target)) => Some(format!("call {target:#x}")),
        Flow::Jump(target) => Some(format!("jump {target:#x}")),
        Flow::Branch(target) => Some(format!("branch {target:#x}")),
        Flow::Indirect => Some("indirect".into()),
        Flow::MaybeIndirect => Some("maybe indirect".into()),
        Flow::Return(register) => Some(format!("return {}", name(register))),
        Flow::TrapReturn => Some("trap return".into()),
        Flow::Stop => Some("stop".into()),
    };
    effects.chain(flow).collect::<Vec<_>>().join("; ")
}

#[test]
fn riscv64() {
    let table = "
        13010180 | addi sp, sp, -2048     | sp = sp-2048
        13040102 | addi s0, sp, 32        | fp = sp+32
        9302b0ff | addi t0, zero, -5      | t0 = -5
        b7f2ffff | lui t0, 0xfffff        | t0 = -4096
        33015140 | sub sp, sp, t0         | sp = sp-t0
        233c14fe | sd ra, -8(s0)          | [fp-8] = ra
        0334817f | ld s0, 2040(sp)        | fp = [sp+2040]
        83204100 | lw ra, 4(sp)           | ra = ?
        23221100 | sw ra, 4(sp)           |
        07348100 | fld fs0, 8(sp)         |
        530405e2 | fmv.x.d s0, fa0        | fp = ?
        57241042 | vmv.x.s s0, v1         | fp = ?
        af30b500 | amoadd.d ra, a1, (a0)  | ra = ?
        13000100 | addi zero, sp, 0       |
        eff0dfff | jal ra, -4             | call 0xffc
        6f001000 | jal zero, 2048         | jump 0x1800
        ef028000 | jal t0, 8              | t0 = ?; sp = ?; call 0x1008
        e7000500 | jalr ra, 0(a0)         | call
        67000500 | jalr zero, 0(a0)       | indirect
        67800000 | jalr zero, 0(ra)       | return ra
        6360b580 | bltu a0, a1, -4096     | branch 0x0
        97100000e780c0ff | auipc ra, 1; jalr ra, -4(ra) | call 0x1ffc
        1713000067008300 | auipc t1, 1; jalr zero, 8(t1) | t1 = ?; jump 0x2008
        f3221014 | csrr t0, sepc          | t0 = trap_pc
        73901234 | csrw mepc, t0          | trap_pc = t0
        73a01214 | csrs sepc, t0          | trap_pc = ?
        73110114 | csrrw sp, sscratch, sp | sp = ?
        73002010 | sret                   | trap return
        73002030 | mret                   | trap return
        731000c0 | unimp                  | stop
    ";
    check(&arch::RISCV64, table);
}

#[test]
fn riscv64_compressed() {
    let table = "
        0111 | c.addi sp, -32          | sp = sp-32
        4171 | c.addi16sp sp, -496     | sp = sp-496
        e01f | c.addi4spn s0, sp, 1020 | fp = sp+1020
        86ff | c.sdsp ra, 504(sp)      | [sp+504] = ra
        3664 | c.ldsp s0, 328(sp)      | fp = [sp+328]
        68fc | c.sd a0, 248(s0)        | [fp+248] = a0
        9240 | c.lwsp ra, 4(sp)        | ra = ?
        2224 | c.fldsp fs0, 8(sp)      |
        2281 | c.mv sp, s0             | sp = fp
        1691 | c.add sp, t0            | sp = sp+t0
        fd72 | c.lui t0, 0xfffff       | t0 = -4096
        4198 | c.andi s0, -16          | fp = ?
        01b0 | c.j -2048               | jump 0x800
        7ded | c.bnez a0, 254          | branch 0x10fe
        0295 | c.jalr a0               | call
        0285 | c.jr a0                 | indirect
        8280 | c.jr ra                 | return ra
        0000 | c.unimp                 | stop
    ";
    check(&arch::RISCV64, table);
}

#[test]
fn riscv32() {
    let table = "
        232e117e | sw ra, 2044(sp)    | [sp+2044] = ra
        0324c4ff | lw s0, -4(s0)      | fp = [fp-4]
        86df     | c.swsp ra, 252(sp) | [sp+252] = ra
        1a44     | c.lwsp s0, 132(sp) | fp = [sp+132]
        6840     | c.lw a0, 68(s0)    | a0 = [fp+68]
        2264     | c.flwsp fs0, 8(sp) |
        3928     | c.jal 30           | call 0x101e
        970000c0e7804000 | auipc ra, 0xc0000; jalr ra, 4(ra) | call 0xc0001004
    ";
    check(&arch::RISCV32, table);
}

#[test]
fn aarch64() {
    let table = "
        fd7bbea9 | stp x29, x30, [sp, #-32]!     | sp = sp-32; [sp] = x29; [sp+8] = x30
        fd7bc2a8 | ldp x29, x30, [sp], #32       | x29 = [sp]; x30 = [sp+8]; sp = sp+32
        000441a9 | ldp x0, x1, [x0, #16]         | x1 = [x0+24]; x0 = [x0+16]
        e007bead | stp q0, q1, [sp, #-64]!       | sp = sp-64
        feff07f9 | str x30, [sp, #4088]          | [sp+4088] = x30
        bd835ff8 | ldur x29, [x29, #-8]          | x29 = [x29-8]
        fe0740b9 | ldr w30, [sp, #4]             | x30 = ?
        1e6861f8 | ldr x30, [x0, x1]             | x30 = ?
        ff0700f9 | str xzr, [sp, #8]             |
        ff0740d1 | sub sp, sp, #1, lsl #12       | sp = sp-4096
        fd030091 | mov x29, sp                   | x29 = sp
        e9031eaa | mov x9, x30                   | x9 = x30
        e40700b1 | adds x4, sp, #1               | x4 = sp+1
        ff4300f1 | cmp sp, #16                   |
        1f4021eb | cmp x0, w1, uxtw              |
        3fe57a92 | and sp, x9, #-64              | sp = ?
        ff6329cb | sub sp, sp, x9                | sp = ?
        1f400011 | add wsp, w0, #16              | sp = ?
        1f048191 | addg sp, x0, #16, #1          | sp = ?
        041841fa | ccmp x0, #1, #4, ne           |
        a38418ba | rmif x5, #49, #3              |
        3f2303d5 | paciasp                       |
        1e12c1da | autia x30, x16                |
        1d00669e | fmov x29, d0                  | x29 = ?
        1d00679e | fmov d29, x0                  |
        1ef4181e | fcvtzs w30, s0, #3            | x30 = ?
        1d3c070e | umov w29, v0.b[3]             | x29 = ?
        df573f04 | addvl sp, sp, #-2             | sp = ?
        2050bf04 | rdvl x0, #1                   | x0 = ?
        fde3e004 | cntd x29                      | x29 = ?
        017c1ec8 | stxr w30, x1, [x0]            | x30 = ?
        1df87fc8 | ldaxp x29, x30, [x0]          | x29 = ?; x30 = ?
        017cbdc8 | cas x29, x1, [x0]             | x29 = ?
        047c2248 | casp x2, x3, x4, x5, [x0]     | x2 = ?; x3 = ?
        1efc9fc8 | stlr x30, [x0]                |
        1d801fd9 | stlur x29, [x0, #-8]          |
        100080f9 | prfm pstl1keep, [x0]          |
        a0ff7ff8 | ldraa x0, [x29, #-8]!         | x29 = x29-8; x0 = ?
        e8afdf4c | ld1 {v8.2d, v9.2d}, [sp], #32 | sp = sp+32
        e093bf0d | st2 {v0.s, v1.s}[1], [sp], #8 | sp = sp+8
        fd3720d9 | stg x29, [sp], #48            | sp = sp+48
        e007bf69 | stgp x0, x1, [sp, #-32]!      | sp = sp-32
        4004011d | cpyp [x0]!, [x1]!, x2!        | x0 = ?; x2 = ?; x1 = ?
        204038d5 | mrs x0, elr_el1               | x0 = trap_pc
        20401cd5 | msr elr_el2, x0               | trap_pc = x0
        3f4018d5 | msr elr_el1, xzr              | trap_pc = ?
        014118d5 | msr sp_el0, x1                | user_sp = x1
        bf4100d5 | msr spsel, #1                 | sp = ?
        004218d5 | msr spsel, x0                 | sp = ?
        ffffff97 | bl #-4                        | call 0xffc
        00040014 | b #4096                       | jump 0x2000
        81ffff54 | b.ne #-16                     | branch 0xff0
        0001f8b6 | tbz x0, #63, #32              | branch 0x1020
        01083fd7 | blraa x0, x1                  | call
        00021fd6 | br x16                        | indirect
        20015fd6 | ret x9                        | return x9
        ff0b5fd6 | retaa                         | return x30
        e0039fd6 | eret                          | trap return
        200020d4 | brk #1                        | stop
    ";
    check(&arch::AARCH64, table);
}

#[test]
fn thumb() {
    let table = "
        80b5     | push {r7, lr}            | [sp-8] = r7; [sp-4] = lr; sp = sp-8
        80bd     | pop {r7, pc}             | r7 = [sp]; pc = [sp+4]; sp = sp+8; return pc
        2de90041 | push.w {r8, lr}          | [sp-8] = r8; [sp-4] = lr; sp = sp-8
        bde80041 | pop.w {r8, lr}           | r8 = [sp]; lr = [sp+4]; sp = sp+8
        4df808ed | str lr, [sp, #-8]!       | [sp-8] = lr; sp = sp-8
        5df808fb | ldr pc, [sp], #8         | pc = [sp]; sp = sp+8; return pc
        cdf8fcef | str.w lr, [sp, #4092]    | [sp+4092] = lr
        ff9f     | ldr r7, [sp, #1020]      | r7 = [sp+1020]
        6de9047e | strd r7, lr, [sp, #-16]! | [sp-16] = r7; [sp-12] = lr; sp = sp-16
        d0e90201 | ldrd r0, r1, [r0, #8]    | r1 = [r0+12]; r0 = [r0+8]
        17f801eb | ldrb lr, [r7], #1        | r7 = r7+1; lr = ?
        20e91001 | stmdb r0!, {r4, r8}      | [r0-8] = r4; [r0-4] = r8; r0 = r0-8
        90e81080 | ldm.w r0, {r4, pc}       | r4 = [r0]; indirect
        40e8001e | strex lr, r1, [r0]       | lr = ?
        50e8001f | ldrex r1, [r0]           | r1 = ?
        2ded108a | vpush {s16-s31}          | sp = sp-64
        b7ec048b | vldmia r7!, {d8-d9}      | r7 = r7+16
        5eec107b | vmov r7, lr, d0          | r7 = ?; lr = ?
        f1ee10ea | vmrs lr, fpscr           | lr = ?
        ffb0     | sub sp, #508             | sp = sp-508
        adf6ff7d | subw sp, sp, #4095       | sp = sp-4095
        adf5005d | sub.w sp, sp, #0x2000    | sp = sp-8192
        adf1807d | sub.w sp, sp, #0x1000000 | sp = sp-16777216
        0df10117 | add.w r7, sp, #0x10001   | r7 = sp+65537
        02af     | add r7, sp, #8           | r7 = sp+8
        bd46     | mov sp, r7               | sp = r7
        4fea0d07 | mov.w r7, sp             | r7 = sp
        0700     | movs r7, r0              | r7 = r0
        fe46     | mov lr, pc               | lr = ?
        0ff2400e | adr.w lr, #64            | lr = ?
        b8f1010f | cmp.w r8, #1             |
        a0fb017e | umull r7, lr, r0, r1     | r7 = ?; lr = ?
        b0fbf1f7 | udiv r7, r0, r1          | r7 = ?
        80f30888 | msr msp, r0              | sp = ?
        fff7fcff | bl #-8                   | call 0xffc
        00f000b0 | b.w #0x400000            | jump 0x401004
        fee7     | b.n #-4                  | jump 0x1000
        7ff480af | bne.w #-256              | branch 0xf04
        f8b3     | cbz r0, #126             | branch 0x1082
        9847     | blx r3                   | call
        1847     | bx r3                    | indirect
        dfe800f0 | tbb [pc, r0]             | indirect
        7047     | bx lr                    | return lr
        f746     | mov pc, lr               | return lr
        fede     | udf #254                 | stop
    ";
    check(&arch::CORTEX_M, table);
}

#[test]
fn arm() {
    let table = "
        00482de9 | push {r11, lr}           | [sp-8] = r11; [sp-4] = lr; sp = sp-8
        0088bde8 | pop {r11, pc}            | r11 = [sp]; pc = [sp+4]; sp = sp+8; return pc
        0088bd08 | popeq {r11, pc}          |
        00a89de8 | ldm sp, {r11, sp, pc}    | r11 = [sp]; pc = [sp+8]; sp = [sp+4]; return pc
        01da4de2 | sub sp, sp, #4096        | sp = sp-4096
        0db0a0e1 | mov r11, sp              | r11 = sp
        00b0a011 | movne r11, r0            | r11 = ?
        fdffffeb | bl #-12                  | call 0xffc
        000000fb | blx #2                   | call 0x100a
        0000001a | bne #0                   | branch 0x1008
        00f19f97 | ldrls pc, [pc, r0, lsl #2] | maybe indirect
        1eff2fe1 | bx lr                    | return lr
        130002f1 | cps #0x13                | sp = ?; lr = ?
        000abdf8 | rfeia sp!                | trap_pc = [sp]; sp = sp+8; trap return
        04f05ee2 | subs pc, lr, #4          | trap_pc = lr-4; sp = user_sp; lr = user_link; trap return
        0060dde8 | ldm sp, {sp, lr}^        | user_sp = [sp]; user_link = [sp+4]
        00e0dde8 | ldm sp, {sp, lr, pc}^    | lr = [sp+4]; trap_pc = [sp+8]; sp = [sp]; trap return
        0080fde8 | ldm sp!, {pc}^           | trap_pc = [sp]; sp = sp+4; sp = user_sp; lr = user_link; trap return
    ";
    check(&arch::ARM, table);
    let thumb = "
        00f002e8 | blx #4                   | call 0x1008
        aff31381 | cps #0x13                | sp = ?; lr = ?
        2de813c0 | srsdb sp!, #0x13         | sp = ?
        bde900c0 | rfeia sp!                | trap_pc = [sp]; sp = sp+8; trap return
        def3048f | subs pc, lr, #4          | trap_pc = lr-4; sp = user_sp; lr = user_link; trap return
        f0f70080 | smc #0                   |
    ";
    check_decoder(&arch::ARM, decode_thumb, thumb);
}

#[test]
fn riscv_with_zcm() {
    let table = "
        56b8 | cm.push {ra, s0}, -32    | [sp-8] = ra; [sp-4] = fp; sp = sp-32
        42ba | cm.pop {ra}, 16          | ra = [sp+12]; sp = sp+16
        52be | cm.popret {ra, s0}, 16   | ra = [sp+8]; fp = [sp+12]; sp = sp+16; return ra
        42bc | cm.popretz {ra}, 16      | ra = [sp+12]; sp = sp+16; a0 = 0; return ra
        26ac | cm.mvsa01 s0, s1         | fp = a0; s1 = a1
        66ac | cm.mva01s s0, s1         | a0 = fp; a1 = s1
        06a0 | cm.jt 1                  | indirect
        82a0 | cm.jalt 32               | call
        4111 | c.addi sp, -16           | sp = sp-16
    ";
    check_decoder(&arch::RISCV32, decoder(&arch::RISCV32, true), table);
}

#[test]
fn i386() {
    let table = "
        55         | push ebp     | [esp-4] = ebp; esp = esp-4
        89e5       | mov ebp, esp | ebp = esp
        1f         | pop ds       | esp = esp+4
        c9         | leave        | esp = ebp; ebp = [esp]; esp = esp+4
        e800000000 | call .+5     | esp = esp-4
        c20400     | ret 4        | pc = [esp]; esp = esp+8; return pc
        cf         | iret         | trap_pc = [esp]; user_sp = [esp+12]; esp = esp+12; trap return
    ";
    check(&arch::I386, table);
}

#[test]
fn loongarch64() {
    let table = "
        6300e002 | addi.d $sp, $sp, -2048     | r3 = r3-2048
        7640c002 | addi.d $fp, $sp, 16        | r22 = r3+16
        61e0df29 | st.d $ra, $sp, 2040        | [r3+2040] = r1
        76001026 | ldptr.d $fp, $sp, 4096     | r22 = [r3+4096]
        61108028 | ld.w $ra, $sp, 4           | r1 = ?
        61108029 | st.w $ra, $sp, 4           |
        c3021500 | move $sp, $fp              | r3 = r22
        63b01100 | sub.d $sp, $sp, $t0        | r3 = r3-r12
        03008500 | bstrins.d $sp, $zero, 5, 0 | r3 = ?
        16dc1401 | movcf2gr $fp, $fcc0        | r22 = ?
        81084806 | iocsrrd.w $ra, $a0         | r1 = ?
        81044006 | lddir $ra, $a0, 1          | r1 = ?
        96947938 | ldgt.d $fp, $a0, $a1       | r22 = ?
        24680000 | rdtime.d $a0, $ra          | r1 = ?; r4 = ?
        03002b00 | syscall 3                  |
        0c180004 | csrrd $t0, 6               | r12 = trap_pc
        2c180004 | csrwr $t0, 6               | trap_pc = r12; r12 = ?
        ac190004 | csrxchg $t0, $t1, 6        | trap_pc = ?; r12 = ?
        ffffff57 | bl -4                      | call 0xffc
        10000050 | b 0x400000                 | jump 0x401000
        9ff0ff43 | beqz $a0, -16              | branch 0xff0
        85200068 | bltu $a0, $a1, 32          | branch 0x1020
        2100001e21f8ff4f | pcaddu18i $ra, 1; jirl $ra, $ra, -8 | call 0x40ff8
        3400001e8002004c | pcaddu18i $t8, 1; jirl $zero, $t8, 0 | r20 = ?; jump 0x41000
        8100004c | jirl $ra, $a0, 0           | call
        8c00004c | jirl $t0, $a0, 0           | r12 = ?; call
        8000004c | jirl $zero, $a0, 0         | indirect
        2000004c | jirl $zero, $ra, 0         | return r1
        00384806 | ertn                       | trap return
        00002a00 | break 0                    | stop
        16f0ef72 | vpickve2gr.d $fp, $vr0, 0  | r22 = ?
    ";
    check(&arch::LOONGARCH64, table);
}

#[test]
fn x86_64() {
    let table = "
        55             | push rbp               | [rsp-8] = rbp; rsp = rsp-8
        54             | push rsp               | [rsp-8] = rsp; rsp = rsp-8
        6a01           | push 1                 | rsp = rsp-8
        6655           | push bp                | rsp = rsp-2
        415f           | pop r15                | r15 = [rsp]; rsp = rsp+8
        665d           | pop bp                 | rbp = ?; rsp = rsp+2
        5c             | pop rsp                | rsp = [rsp]
        4889e5         | mov rbp, rsp           | rbp = rsp
        89e5           | mov ebp, esp           | rbp = ?
        4881ec00100000 | sub rsp, 4096          | rsp = rsp-4096
        4883c480       | add rsp, -128          | rsp = rsp-128
        488d65d8       | lea rsp, [rbp - 40]    | rsp = rbp-40
        4883e4f0       | and rsp, -16           | rsp = ?
        48896c2408     | mov [rsp + 8], rbp     | [rsp+8] = rbp
        65488b6010     | mov rsp, gs:[rax + 16] | rsp = ?
        488b2cc4       | mov rbp, [rsp + 8*rax] | rbp = ?
        c9             | leave                  | rsp = rbp; rbp = [rsp]; rsp = rsp+8
        4883fd01       | cmp rbp, 1             |
        48f7e5         | mul rbp                | rdx = ?; rax = ?
        ee             | out dx, al             |
        480fc12f       | xadd [rdi], rbp        | rbp = ?
        4899           | cqo                    | rdx = ?
        e800010000     | call .+0x105           | call 0x1105
        ff5008         | call [rax + 8]         | call
        ebee           | jmp .-16               | jump 0xff0
        0f85fa010000   | jne .+0x200            | branch 0x1200
        e2fe           | loop .                 | rcx = ?; branch 0x1000
        c7f80a000000   | xbegin .+16            | rax = ?; branch 0x1010
        ffe0           | jmp rax                | indirect
        c3             | ret                    | pc = [rsp]; rsp = rsp+8; return pc
        c21000         | ret 16                 | pc = [rsp]; rsp = rsp+24; return pc
        48cf           | iretq                  | trap_pc = [rsp]; rsp = [rsp+24]; trap return
        480f07         | sysretq                | trap_pc = rcx; trap return
        0f0b           | ud2                    | stop
    ";
    check(&arch::X86_64, table);
}

#[test]
fn if_then_is_a_branch_over_its_instructions() {
    // This is `itt eq`, a narrow `moveq r0, #1` and a wide `moveq r8, #1`.
    let decoded =
        decoder(&arch::CORTEX_M, false)(&bytes("04bf 0120 4ff00108"), ADDRESS, &mut Vec::new());
    assert_eq!(decoded, Some((2, Flow::Branch(ADDRESS + 8))));
}

#[test]
fn an_instruction_that_is_truncated_is_not_decoded() {
    for (arch, digits) in [
        (&arch::RISCV64, "1301"),
        (&arch::RISCV32, "41"),
        (&arch::AARCH64, "fd7bbf"),
        (&arch::CORTEX_M, "2de9"),
        (&arch::CORTEX_M, "08bf"),
        (&arch::LOONGARCH64, "63c0ff"),
        (&arch::X86_64, "4883ec"),
    ] {
        assert_eq!(
            decoder(arch, false)(&bytes(digits), ADDRESS, &mut Vec::new()),
            None,
            "{digits}"
        );
    }
}
