//! A file's code, of which each function and each instruction is decoded when it is first needed.

use std::collections::BTreeSet;
use std::rc::Rc;

use qperf_format::arch::ArchId;
use rustc_hash::FxHashMap;

use super::graph::{Graph, Indexes};
use super::operation::{Kind, Operation};
use super::{predicates, risc, x86};
use crate::assembly::Disassembler;
use crate::decode::{Flow, Function, Instruction, Listing, sets_frame_pointer};
use crate::files::{Binary, SymbolTable};

/// A symbol of more bytes than this is taken to have no loops.
const LONGEST_FUNCTION: u64 = 64 << 10;
/// RISC-V's `pause`, which Capstone takes for a fence.
const RISCV_PAUSE: [u8; 4] = 0x0100_000f_u32.to_le_bytes();

pub struct Code<'a> {
    pub(super) binary: &'a Binary,
    pub(super) symbols: &'a SymbolTable,
    pub(super) disassembler: Disassembler<'a>,
    graphs: FxHashMap<u64, Rc<Graph>>,
    operations: FxHashMap<u64, Rc<Operation>>,
    /// The answers of `quiet_way`, and those of `waits_without_calls` by function and loop.
    pub(super) quiet_ways: FxHashMap<(u64, usize), Option<Rc<Indexes>>>,
    pub(super) plain_waits: FxHashMap<(u64, usize), bool>,
}

impl<'a> Code<'a> {
    pub fn new(binary: &'a Binary, symbols: &'a SymbolTable) -> Self {
        let (graphs, operations, quiet_ways, plain_waits) = Default::default();
        Self {
            binary,
            symbols,
            disassembler: Disassembler::new(binary, symbols),
            graphs,
            operations,
            quiet_ways,
            plain_waits,
        }
    }

    /// The first instruction of each loop of the function at `start`, outer loops first.
    pub fn loop_headers(&mut self, start: u64) -> Vec<u64> {
        let graph = self.graph(start);
        graph.loops.iter().map(|it| graph.instructions[it.header].address).collect()
    }

    /// Whether the instruction that holds this address asks for a trap.
    pub fn is_system_call(&mut self, address: u64) -> bool {
        let Some(symbol) = self.symbols.at(address) else { return false };
        let graph = self.graph(symbol.start);
        let found =
            graph.instructions.get(graph.instructions.partition_point(|it| it.end <= address));
        found.is_some_and(|it| it.flow == Flow::Next && self.operation(it).kind == Kind::SystemCall)
    }

    pub(super) fn graph(&mut self, start: u64) -> Rc<Graph> {
        let Self { binary, symbols, .. } = *self;
        let decode = || {
            let range = start..symbols.at(start).map_or(start, |symbol| symbol.end);
            let is_short = range.end - start <= LONGEST_FUNCTION;
            let mut listing = if is_short {
                Function::at(binary, symbols, start).listing
            } else {
                Listing::default()
            };
            let predicated = predicates::separate(binary, symbols, &mut listing);
            Graph::new(listing, predicated, sets_frame_pointer(binary, symbols, &range)).into()
        };
        self.graphs.entry(start).or_insert_with(decode).clone()
    }

    /// What an instruction does besides its flow. That is not known for a call or a return.
    pub(super) fn operation(&mut self, instruction: &Instruction) -> Rc<Operation> {
        let Self { binary, disassembler, operations, .. } = self;
        let (arch, &Instruction { address, end, flow, .. }) = (binary.arch(), instruction);
        let decode = || {
            let bytes = binary.code(address..end).unwrap_or_default();
            let is_riscv = matches!(arch.id, ArchId::Riscv64 | ArchId::Riscv32);
            match arch.id {
                _ if !matches!(flow, Flow::Next | Flow::Branch(_)) => Operation::default(),
                _ if arch.control.loads_sp(bytes) => Operation::of_kind(Kind::Opaque),
                _ if is_riscv && bytes == RISCV_PAUSE => Operation::of_kind(Kind::Pause),
                ArchId::X86_64 | ArchId::I386 => x86::operation(arch, bytes, address),
                _ => {
                    let lines = disassembler.list(address..address + 1, &BTreeSet::new());
                    let text = lines
                        .first()
                        .map_or(".insn", |line| line.text.split(" <").next().unwrap_or_default());
                    risc::operation(arch, text, address, flow != Flow::Next)
                }
            }
            .into()
        };
        operations.entry(address).or_insert_with(decode).clone()
    }
}
