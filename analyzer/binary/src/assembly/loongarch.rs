//! Disassembles LoongArch, which Capstone 5 does not know. Vector instructions are left out.

use Operand::{Distance, Flag, Float, Register, Signed, Status, Unsigned};

/// An operand. Except in `Distance`, the first number is the position of the field's lowest bit.
#[derive(Clone, Copy)]
enum Operand {
    Register(u32),
    Float(u32),
    /// One of the floating-point unit's condition flags.
    Flag(u32),
    /// One of the floating-point unit's status registers.
    Status(u32),
    /// An immediate, with the field's width and a constant that is added to the field.
    Unsigned(u32, u32, u32),
    /// An immediate, with the field's width and how far the field is shifted to the left.
    Signed(u32, u32, u32),
    /// A jump's distance: 16 bits from bit 10 on, and this many higher bits from bit 0 on.
    Distance(u32),
}

const D: Operand = Register(0);
const J: Operand = Register(5);
const K: Operand = Register(10);
const FD: Operand = Float(0);
const FJ: Operand = Float(5);
const FK: Operand = Float(10);

const fn field(lowest: u32, width: u32) -> Operand {
    Unsigned(lowest, width, 0)
}

pub const REGISTERS: [&str; 32] = [
    "zero", "ra", "tp", "sp", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "t0", "t1", "t2",
    "t3", "t4", "t5", "t6", "t7", "t8", "r21", "fp", "s0", "s1", "s2", "s3", "s4", "s5", "s6",
    "s7", "s8",
];

/// Runs of consecutive opcodes: the first opcode, the bit at which they count up, their operands,
/// and their names, with `-` for a gap. All bits outside the operands must match.
#[rustfmt::skip]
const RUNS: &[(u32, u32, &[Operand], &str)] = &[
    (0x0340_0000, 0, &[], "nop"),
    (0x4c00_0020, 0, &[], "ret"),
    (0x0015_0000, 0, &[D, J], "move"),
    (0x0000_1000, 10, &[D, J], "clo.w clz.w cto.w ctz.w clo.d clz.d cto.d ctz.d revb.2h revb.4h revb.2w \
        revb.d revh.2w revh.d bitrev.4b bitrev.8b bitrev.w bitrev.d ext.w.h ext.w.b rdtimel.w rdtimeh.w \
        rdtime.d cpucfg"),
    (0x0004_0000, 17, &[D, J, K, Unsigned(15, 2, 1)], "alsl.w alsl.wu"),
    (0x002c_0000, 0, &[D, J, K, Unsigned(15, 2, 1)], "alsl.d"),
    (0x0008_0000, 0, &[D, J, K, field(15, 2)], "bytepick.w"),
    (0x000c_0000, 0, &[D, J, K, field(15, 3)], "bytepick.d"),
    (0x0010_0000, 15, &[D, J, K], "add.w add.d sub.w sub.d slt sltu maskeqz masknez nor and or xor orn \
        andn sll.w srl.w sra.w sll.d srl.d sra.d - - rotr.w rotr.d mul.w mulh.w mulh.wu mul.d mulh.d \
        mulh.du mulw.d.w mulw.d.wu div.w mod.w div.wu mod.wu div.d mod.d div.du mod.du crc.w.b.w \
        crc.w.h.w crc.w.w.w crc.w.d.w crcc.w.b.w crcc.w.h.w crcc.w.w.w crcc.w.d.w"),
    (0x002a_0000, 15, &[field(0, 15)], "break dbcl syscall"),
    (0x0040_8000, 18, &[D, J, field(10, 5)], "slli.w srli.w srai.w rotri.w"),
    (0x0041_0000, 18, &[D, J, field(10, 6)], "slli.d srli.d srai.d rotri.d"),
    (0x0060_0000, 15, &[D, J, field(16, 5), field(10, 5)], "bstrins.w bstrpick.w"),
    (0x0080_0000, 22, &[D, J, field(16, 6), field(10, 6)], "bstrins.d bstrpick.d"),
    (0x0200_0000, 22, &[D, J, Signed(10, 12, 0)], "slti sltui addi.w addi.d lu52i.d"),
    (0x0340_0000, 22, &[D, J, field(10, 12)], "andi ori xori"),
    (0x0400_0000, 5, &[D, field(10, 14)], "csrrd csrwr"),
    (0x0400_0000, 0, &[D, J, field(10, 14)], "csrxchg"),
    (0x0600_0000, 0, &[field(0, 5), J, Signed(10, 12, 0)], "cacop"),
    (0x0640_0000, 0, &[D, J, field(10, 8)], "lddir"),
    (0x0644_0000, 0, &[J, field(10, 8)], "ldpte"),
    (0x0648_0000, 10, &[D, J], "iocsrrd.b iocsrrd.h iocsrrd.w iocsrrd.d iocsrwr.b iocsrwr.h iocsrwr.w \
        iocsrwr.d"),
    (0x0648_2000, 10, &[], "tlbclr tlbflush tlbsrch tlbrd tlbwr tlbfill ertn"),
    (0x0648_8000, 0, &[field(0, 15)], "idle"),
    (0x0649_8000, 0, &[field(0, 5), J, K], "invtlb"),
    (0x1000_0000, 0, &[D, J, Signed(10, 16, 0)], "addu16i.d"),
    (0x1400_0000, 25, &[D, Signed(5, 20, 0)], "lu12i.w lu32i.d pcaddi pcalau12i pcaddu12i pcaddu18i"),
    (0x2000_0000, 24, &[D, J, Signed(10, 14, 2)], "ll.w sc.w ll.d sc.d ldptr.w stptr.w ldptr.d stptr.d"),
    (0x2800_0000, 22, &[D, J, Signed(10, 12, 0)], "ld.b ld.h ld.w ld.d st.b st.h st.w st.d ld.bu ld.hu \
        ld.wu"),
    (0x2ac0_0000, 0, &[field(0, 5), J, Signed(10, 12, 0)], "preld"),
    (0x3800_0000, 18, &[D, J, K], "ldx.b ldx.h ldx.w ldx.d stx.b stx.h stx.w stx.d ldx.bu ldx.hu ldx.wu"),
    (0x3860_0000, 15, &[D, K, J], "amswap.w amswap.d amadd.w amadd.d amand.w amand.d amor.w amor.d \
        amxor.w amxor.d ammax.w ammax.d ammin.w ammin.d ammax.wu ammax.du ammin.wu ammin.du amswap_db.w \
        amswap_db.d amadd_db.w amadd_db.d amand_db.w amand_db.d amor_db.w amor_db.d amxor_db.w amxor_db.d \
        ammax_db.w ammax_db.d ammin_db.w ammin_db.d ammax_db.wu ammax_db.du ammin_db.wu ammin_db.du"),
    (0x3872_0000, 15, &[field(0, 15)], "dbar ibar"),
    (0x4000_0000, 26, &[J, Distance(5)], "beqz bnez"),
    (0x4c00_0000, 0, &[D, J, Signed(10, 16, 2)], "jirl"),
    (0x5000_0000, 26, &[Distance(10)], "b bl"),
    (0x5800_0000, 26, &[J, D, Distance(0)], "beq bne blt bge bltu bgeu"),
    // Floating point.
    (0x0100_8000, 15, &[FD, FJ, FK], "fadd.s fadd.d - - fsub.s fsub.d - - fmul.s fmul.d - - fdiv.s \
        fdiv.d - - fmax.s fmax.d - - fmin.s fmin.d - - fmaxa.s fmaxa.d - - fmina.s fmina.d - - \
        fscaleb.s fscaleb.d - - fcopysign.s fcopysign.d"),
    (0x0114_0400, 10, &[FD, FJ], "fabs.s fabs.d - - fneg.s fneg.d - - flogb.s flogb.d - - fclass.s \
        fclass.d - - fsqrt.s fsqrt.d - - frecip.s frecip.d - - frsqrt.s frsqrt.d"),
    (0x0114_9400, 10, &[FD, FJ], "fmov.s fmov.d"),
    (0x0114_a400, 10, &[FD, J], "movgr2fr.w movgr2fr.d movgr2frh.w"),
    (0x0114_b400, 10, &[D, FJ], "movfr2gr.s movfr2gr.d movfrh2gr.s"),
    (0x0114_c000, 0, &[Status(0), J], "movgr2fcsr"),
    (0x0114_c800, 0, &[D, Status(5)], "movfcsr2gr"),
    (0x0114_d000, 0, &[Flag(0), FJ], "movfr2cf"),
    (0x0114_d400, 0, &[FD, Flag(5)], "movcf2fr"),
    (0x0114_d800, 0, &[Flag(0), J], "movgr2cf"),
    (0x0114_dc00, 0, &[D, Flag(5)], "movcf2gr"),
    (0x0119_1800, 10, &[FD, FJ], "fcvt.s.d - - fcvt.d.s"),
    (0x011a_0400, 10, &[FD, FJ], "ftintrm.w.s ftintrm.w.d - - - - - - ftintrm.l.s ftintrm.l.d - - - - \
        - - ftintrp.w.s ftintrp.w.d - - - - - - ftintrp.l.s ftintrp.l.d - - - - - - ftintrz.w.s \
        ftintrz.w.d - - - - - - ftintrz.l.s ftintrz.l.d - - - - - - ftintrne.w.s ftintrne.w.d - - - - \
        - - ftintrne.l.s ftintrne.l.d - - - - - - ftint.w.s ftint.w.d - - - - - - ftint.l.s \
        ftint.l.d"),
    (0x011d_1000, 11, &[FD, FJ], "ffint.s.w ffint.s.l ffint.d.w ffint.d.l"),
    (0x011e_4400, 10, &[FD, FJ], "frint.s frint.d"),
    (0x0810_0000, 20, &[FD, FJ, FK, Float(15)], "fmadd.s fmadd.d - - fmsub.s fmsub.d - - fnmadd.s \
        fnmadd.d - - fnmsub.s fnmsub.d"),
    (0x0c10_0000, 15, &[Flag(0), FJ, FK], "fcmp.caf.s fcmp.saf.s fcmp.clt.s fcmp.slt.s fcmp.ceq.s \
        fcmp.seq.s fcmp.cle.s fcmp.sle.s fcmp.cun.s fcmp.sun.s fcmp.cult.s fcmp.sult.s fcmp.cueq.s \
        fcmp.sueq.s fcmp.cule.s fcmp.sule.s fcmp.cne.s fcmp.sne.s - - fcmp.cor.s fcmp.sor.s - - \
        fcmp.cune.s fcmp.sune.s"),
    (0x0c20_0000, 15, &[Flag(0), FJ, FK], "fcmp.caf.d fcmp.saf.d fcmp.clt.d fcmp.slt.d fcmp.ceq.d \
        fcmp.seq.d fcmp.cle.d fcmp.sle.d fcmp.cun.d fcmp.sun.d fcmp.cult.d fcmp.sult.d fcmp.cueq.d \
        fcmp.sueq.d fcmp.cule.d fcmp.sule.d fcmp.cne.d fcmp.sne.d - - fcmp.cor.d fcmp.sor.d - - \
        fcmp.cune.d fcmp.sune.d"),
    (0x0d00_0000, 0, &[FD, FJ, FK, Flag(15)], "fsel"),
    (0x2b00_0000, 22, &[FD, J, Signed(10, 12, 0)], "fld.s fst.s fld.d fst.d"),
    (0x3830_0000, 18, &[FD, J, K], "fldx.s fldx.d fstx.s fstx.d"),
    (0x4800_0000, 8, &[Flag(5), Distance(5)], "bceqz bcnez"),
];

pub fn print(word: u32, address: u64) -> Option<String> {
    RUNS.iter().find_map(|&(first, shift, operands, names)| {
        let opcode = operands.iter().fold(word, |rest, operand| rest & !operand.mask());
        let step = opcode.checked_sub(first).filter(|step| step.trailing_zeros() >= shift)?;
        let name = names.split(' ').nth((step >> shift) as usize).filter(|&name| name != "-")?;
        let operands = Vec::from_iter(operands.iter().map(|operand| operand.print(word, address)));
        Some(format!("{name} {}", operands.join(", ")).trim_end().into())
    })
}

impl Operand {
    fn mask(self) -> u32 {
        let ones = |lowest: u32, width: u32| ((1 << width) - 1) << lowest;
        match self {
            Register(lowest) | Float(lowest) => ones(lowest, 5),
            Flag(lowest) => ones(lowest, 3),
            Status(lowest) => ones(lowest, 2),
            Unsigned(lowest, width, _) | Signed(lowest, width, _) => ones(lowest, width),
            Distance(higher) => ones(10, 16) | ones(0, higher),
        }
    }

    fn print(self, word: u32, address: u64) -> String {
        let bits = word & self.mask();
        let signed = |value: u32, width: u32| (value << (32 - width)).cast_signed() >> (32 - width);
        match self {
            Register(lowest) => format!("${}", REGISTERS[(bits >> lowest) as usize]),
            Float(lowest) => match bits >> lowest {
                number @ ..8 => format!("$fa{number}"),
                number @ 8..24 => format!("$ft{}", number - 8),
                number => format!("$fs{}", number - 24),
            },
            Flag(lowest) => format!("$fcc{}", bits >> lowest),
            Status(lowest) => format!("$fcsr{}", bits >> lowest),
            Unsigned(lowest, _, more) => ((bits >> lowest) + more).to_string(),
            Signed(lowest, width, shift) => (signed(bits >> lowest, width) << shift).to_string(),
            Distance(higher) => {
                let words = signed((bits & 0x3ff) << 16 | bits >> 10, 16 + higher);
                format!("{:#x}", address.wrapping_add_signed(i64::from(words) * 4))
            }
        }
    }
}
