//! Spells LoongArch's integer and privileged instructions, which Capstone 5 does not know.

use Operand::{Distance, Register, Signed, Unsigned};

/// Each has the position of its lowest bit.
#[derive(Clone, Copy)]
enum Operand {
    Register(u32),
    /// With its width, and what is added to it.
    Unsigned(u32, u32, u32),
    /// With its width, and how far it is shifted to the left.
    Signed(u32, u32, u32),
    /// A jump's 16 bits from bit 10, and so many higher ones from bit 0.
    Distance(u32),
}

const D: Operand = Register(0);
const J: Operand = Register(5);
const K: Operand = Register(10);

const fn field(lowest: u32, width: u32) -> Operand {
    Unsigned(lowest, width, 0)
}

const REGISTERS: [&str; 32] = [
    "zero", "ra", "tp", "sp", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "t0", "t1", "t2",
    "t3", "t4", "t5", "t6", "t7", "t8", "r21", "fp", "s0", "s1", "s2", "s3", "s4", "s5", "s6",
    "s7", "s8",
];

/// Runs of opcodes: the first, the bit at which they count up, their operands and their names. A `-`
/// is a gap. All bits outside the operands must match.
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
];

pub fn spell(word: u32, address: u64) -> Option<String> {
    RUNS.iter().find_map(|&(first, shift, operands, names)| {
        let opcode = operands.iter().fold(word, |rest, operand| rest & !operand.mask());
        let step = opcode.checked_sub(first).filter(|step| step.trailing_zeros() >= shift)?;
        let name = names.split(' ').nth((step >> shift) as usize).filter(|&name| name != "-")?;
        let operands = Vec::from_iter(operands.iter().map(|operand| operand.spell(word, address)));
        Some(format!("{name} {}", operands.join(", ")).trim_end().into())
    })
}

impl Operand {
    fn mask(self) -> u32 {
        let ones = |lowest: u32, width: u32| ((1 << width) - 1) << lowest;
        match self {
            Register(lowest) => ones(lowest, 5),
            Unsigned(lowest, width, _) | Signed(lowest, width, _) => ones(lowest, width),
            Distance(higher) => ones(10, 16) | ones(0, higher),
        }
    }

    fn spell(self, word: u32, address: u64) -> String {
        let bits = word & self.mask();
        let signed = |value: u32, width: u32| (value << (32 - width)).cast_signed() >> (32 - width);
        match self {
            Register(lowest) => format!("${}", REGISTERS[(bits >> lowest) as usize]),
            Unsigned(lowest, _, more) => ((bits >> lowest) + more).to_string(),
            Signed(lowest, width, shift) => (signed(bits >> lowest, width) << shift).to_string(),
            Distance(higher) => {
                let words = signed((bits & 0x3ff) << 16 | bits >> 10, 16 + higher);
                format!("{:#x}", address.wrapping_add_signed(i64::from(words) * 4))
            }
        }
    }
}
