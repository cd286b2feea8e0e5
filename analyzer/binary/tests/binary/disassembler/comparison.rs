//! Compares the decoder with the disassembler on every instruction of some executables.

use std::collections::BTreeMap;

use qperf_binary::Binary;
use qperf_binary::decode::{Decoder, Decoders, Effect, Flow};
use qperf_ci::Target;
use qperf_format::arch::{Arch, ArchId, StackMove};

use super::meaning::Meaning;
use super::objdump::{Line, disassemble};
use super::{aarch64, arm, loongarch, riscv, thumb, x86};

/// What an instruction is counted as. One instruction can be several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Any,
    Call,
    IndirectCall,
    Jump,
    Branch,
    IndirectJump,
    Return,
    TrapReturn,
    WritesSp,
    WritesFp,
    WritesLink,
    LoadsFromStack,
    StoresToStack,
    /// The instruction is not compared, as the manual does not say what it does.
    Unpredictable,
}

pub struct Comparison {
    target: Target,
    /// Random bytes also put the stack pointer where no program has it, as in the result of a division.
    is_real_code: bool,
    counts: BTreeMap<Kind, u64>,
    /// How often each mnemonic was wrong in each way, with the first example.
    disagreements: BTreeMap<(&'static str, String), (u64, String)>,
}

/// Fails if the decoder and the disassembler disagree on what `fill` adds for any target, or if it
/// adds fewer instructions of a kind than `floors` asks for.
#[track_caller]
pub fn check(targets: &[Target], floors: &[(Kind, u64)], fill: impl Fn(Target, &mut Comparison)) {
    let mut problems = Vec::new();
    for &target in targets {
        let mut comparison = Comparison {
            target,
            is_real_code: false,
            counts: BTreeMap::new(),
            disagreements: BTreeMap::new(),
        };
        fill(target, &mut comparison);
        println!("{}: {:?}", target.name(), comparison.counts);
        problems.extend(comparison.problems(floors));
    }
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

impl Comparison {
    pub fn add(&mut self, binary: &Binary) {
        self.add_symbols(binary, None);
    }

    /// Compares the code under `symbols`, or with `None` all of it.
    pub fn add_symbols(&mut self, binary: &Binary, symbols: Option<&[&str]>) {
        // Gives the meaning of the line at an index, or `None` if that is unpredictable.
        let meaning_at = match self.target {
            Target::Riscv64 => riscv::meaning::<64>,
            Target::Riscv32 => riscv::meaning::<32>,
            Target::Aarch64 => aarch64::meaning,
            Target::X86_64 => x86::meaning::<8>,
            Target::I386 => x86::meaning::<4>,
            Target::Arm => arm::meaning,
            Target::Loongarch64 => loongarch::meaning,
            Target::CortexM => thumb::meaning,
        };
        let (sections, table) = (binary.sections(), binary.symbols());
        let decoders = Decoders::of(binary, &table);
        self.is_real_code = !table.symbols.is_empty();
        disassemble(self.target, binary.path(), symbols, |lines| {
            let mut index = 0;
            while let Some(line) = lines.get(index) {
                let Some(meaning) = meaning_at(lines, index) else {
                    self.count(Kind::Unpredictable);
                    index += 1;
                    continue;
                };
                let section = sections.iter().rfind(|it| it.address <= line.address).unwrap();
                let code = &section.bytes[(line.address - section.address) as usize..];
                let is_thumb = table.thumb.iter().any(|it| it.contains(&line.address));
                self.compare(
                    binary.arch().thumb.filter(|_| is_thumb).unwrap_or(binary.arch()),
                    decoders.decoder_at(line.address),
                    &lines[index..][..meaning.lines],
                    &meaning,
                    code,
                );
                index += meaning.lines;
            }
        });
    }

    /// Each way in which the two disagreed, and each count that is below its floor.
    fn problems(&self, floors: &[(Kind, u64)]) -> Vec<String> {
        let disagreements = self.disagreements.iter().map(|((how, mnemonic), (count, example))| {
            format!("{count} times {mnemonic}: {how}: {example}")
        });
        // x86 has no link register, and a Cortex-M handler returns like any other function.
        let absent = [
            (Target::X86_64, Kind::WritesLink),
            (Target::I386, Kind::WritesLink),
            (Target::CortexM, Kind::TrapReturn),
        ];
        let floors = floors.iter().filter(|(kind, _)| !absent.contains(&(self.target, *kind)));
        let shortfalls = floors.filter_map(|&(kind, floor)| {
            let count = self.counts.get(&kind).copied().unwrap_or(0);
            (count < floor).then(|| format!("only {count} instructions of kind {kind:?}"))
        });
        disagreements.chain(shortfalls).map(|it| format!("{}: {it}", self.target.name())).collect()
    }

    fn compare(
        &mut self,
        arch: &Arch,
        decoder: Decoder,
        lines: &[Line],
        meaning: &Meaning,
        code: &[u8],
    ) {
        kinds(arch, meaning).for_each(|kind| self.count(kind));
        let (address, length) = (lines[0].address, lines.iter().map(|line| line.length).sum());
        let mut effects = Vec::new();
        let decoded = decoder(code, address, &mut effects);
        let disagreement = match decoded {
            Some((decoded_length, _)) if decoded_length != length => Some("the length is wrong"),
            Some((_, flow)) if flow != meaning.flow => Some("the flow is wrong"),
            Some(_)
                if self.is_real_code
                    && hides_stack_move(arch, meaning, &code[..lines[0].length]) =>
            {
                Some("--memory would not read the stack pointer")
            }
            Some(_) => meaning.disagreement(arch, &effects),
            None => Some("it is not decoded"),
        };
        if let Some(how) = disagreement {
            let Line { mnemonic, operands, .. } = lines.last().unwrap();
            let example = || {
                let (bytes, operands) = (&code[..length], operands.join(", "));
                format!("{bytes:02x?} `{operands}` at {address:#x} gives {decoded:?} {effects:?}")
            };
            let key = (how, (*mnemonic).to_owned());
            self.disagreements.entry(key).or_insert_with(|| (0, example())).0 += 1;
        }
    }

    fn count(&mut self, kind: Kind) {
        *self.counts.entry(kind).or_default() += 1;
    }
}

/// Whether the instruction may lower the stack pointer, although the plugin's own table says that it cannot.
fn hides_stack_move(arch: &Arch, meaning: &Meaning, instruction: &[u8]) -> bool {
    let Some(effect) = meaning.effects.iter().rfind(|it| it.written() == Some(arch.sp)) else {
        return false;
    };
    let is_seen = match ((arch.control.stack_move)(instruction), *effect) {
        (_, Effect::Add { from, offset: 0.., .. }) if from == arch.sp => true,
        // The table says why it takes this sum for a pop.
        (Some(StackMove::Pop), _) if arch.id == ArchId::Aarch64 => {
            !matches!(effect, Effect::Add { .. })
        }
        (change, _) => change.is_some_and(|it| it != StackMove::Pop),
    };
    !is_seen && meaning.flow == Flow::Next
}

fn kinds(arch: &Arch, meaning: &Meaning) -> impl Iterator<Item = Kind> + use<> {
    let flow = match meaning.flow {
        Flow::Call(Some(_)) => Some(Kind::Call),
        Flow::Call(None) => Some(Kind::IndirectCall),
        Flow::Jump(_) => Some(Kind::Jump),
        Flow::Branch(_) => Some(Kind::Branch),
        Flow::Indirect | Flow::MaybeIndirect => Some(Kind::IndirectJump),
        Flow::Return(_) => Some(Kind::Return),
        Flow::TrapReturn => Some(Kind::TrapReturn),
        Flow::Next | Flow::Stop => None,
    };
    let effects = || meaning.effects.iter();
    let writes = |register| effects().any(|effect| effect.written() == Some(register));
    let loads = effects().any(|it| matches!(*it, Effect::Load { base, .. } if base == arch.sp));
    let stores = effects().any(|it| matches!(*it, Effect::Store { base, .. } if base == arch.sp));
    let kinds = [
        (Kind::Any, true),
        (Kind::WritesSp, writes(arch.sp)),
        (Kind::WritesFp, writes(arch.fp)),
        (Kind::WritesLink, arch.link.is_some_and(writes)),
        (Kind::LoadsFromStack, loads),
        (Kind::StoresToStack, stores),
    ];
    kinds.into_iter().filter_map(|(kind, holds)| holds.then_some(kind)).chain(flow)
}
