//! Walks over stacks written by hand. Functions are 0x100 bytes long, and start with a call.

use proptest::collection::vec;
use proptest::prelude::*;
use qperf_format::address::{Code, LinkedAddress, Location, ModuleId, RunningAddress};
use qperf_format::arch::{AARCH64, Arch, Mode, RISCV64};
use qperf_format::code_map::{CodeMap, Row};
use qperf_format::recording::{Module, Role, WalkEnd};
use qperf_format::rule::{CALLER_SP, Entry, Rule, Value};
use qperf_format::section::Section;
use qperf_format::settings::Callchain;

use super::{Unwinder, WalkStart};
use crate::guest::machine::fake::FakeMachine;
use crate::guest::paging::PhysicalMemory;
use crate::guest::{HandlerEntry, Locator, TrapFrame, TrapFrames};

const CODE: u64 = 0x8000_0000;
const STACK: u64 = 0x8010_0000;
const DEVICE: u64 = 0x1000_0000;
const SP: u8 = 2;
const FP: u8 = 8;

const FRAMELESS: Rule = Rule {
    sp: Some(Value::register(SP)),
    pc: Some(Value::register(1)),
    fp: Some(Value::register(FP)),
    ..Rule::blank(Entry::Call)
};
const FRAMED: Rule = Rule {
    sp: Some(Value::sum(SP, 16)),
    pc: Some(Value::stored_at(CALLER_SP, -8)),
    fp: Some(Value::stored_at(CALLER_SP, -16)),
    ..Rule::blank(Entry::Call)
};
const ROOT: Rule = Rule::blank(Entry::Root);

/// The return address of the call in this function.
const fn after_call(function: u64) -> u64 {
    CODE + function * 0x100 + 4
}

/// Samples function 0. Gives the function of each frame, the end, and the addresses read.
fn walk(
    arch: &'static Arch,
    rules: &[Option<Rule>],
    registers: &[(&'static str, u64)],
    stack: &[u64],
) -> (Vec<u64>, WalkEnd, Vec<u64>) {
    walk_with_trap_frames(arch, rules, registers, stack, &TrapFrames::new(arch))
}

fn walk_with_trap_frames(
    arch: &'static Arch,
    rules: &[Option<Rule>],
    registers: &[(&'static str, u64)],
    stack: &[u64],
    traps: &TrapFrames,
) -> (Vec<u64>, WalkEnd, Vec<u64>) {
    let mut function = [0x13; 0x100];
    function[..4].copy_from_slice(&arch.calls[0].1.value.to_le_bytes());
    let function_starts: Vec<_> =
        (0..rules.len() as u64).map(|index| CODE + index * 0x100).collect();
    let rows = function_starts.iter().zip(rules).zip(0..);
    let map = CodeMap {
        sections: vec![Section {
            address: CODE,
            load_address: CODE,
            bytes: function.repeat(rules.len()),
            patchable: Vec::new(),
        }],
        rows: rows
            .map(|((&start, rule), index)| Row { start, rule: rule.and(Some(index)) })
            .chain([Row { start: CODE + 0x100 * rules.len() as u64, rule: None }])
            .collect(),
        rules: rules.iter().map(|rule| rule.unwrap_or(ROOT)).collect(),
        function_starts,
        ..CodeMap::default()
    };
    let mut machine = FakeMachine::default();
    machine.registers.extend([("sp", STACK)].iter().chain(registers).copied());
    machine.write(STACK, &stack.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
    machine.write(DEVICE, &[0; 64]);

    let mut unwinder = Unwinder::new(arch, Callchain::Auto, 8);
    let (pc, location) =
        (RunningAddress(CODE + 0x10), Location::new(Some(ModuleId(0)), CODE + 0x10));
    let (name, identity) = Default::default();
    let module = Module { id: ModuleId(0), name, identity, fixed_offset: None, role: Role::Kernel };
    let (locator, mut frames) = (Locator::new(arch, [(module, map)], None, |_| {}), Vec::new());
    let memory: PhysicalMemory = Box::new(|_, _| false);
    let (mode, machine, locator, memory) = (Mode::Kernel, &machine, &locator, &memory);
    let start = WalkStart { pc, location, mode, machine, locator, traps, memory };
    let end = unwinder.stack(&start, &mut frames);
    (frames.iter().map(|frame| (frame.bits() - CODE) / 0x100).collect(), end, machine.reads.take())
}

#[test]
fn a_frameless_leaf_finds_its_caller_in_the_link_register() {
    let rules = [Some(FRAMELESS), Some(FRAMED), Some(ROOT)];
    let (frames, end, _) = walk(&RISCV64, &rules, &[("ra", after_call(1))], &[0, after_call(2)]);
    assert_eq!((frames, end), (vec![0, 1, 2], WalkEnd::Root));
}

#[test]
fn without_rules_the_link_register_counts_only_before_the_frame_is_made() {
    let rules = [None, None, Some(ROOT)];
    let stack = [STACK + 32, after_call(1), 0, after_call(2)];
    let walked = |ra, fp| walk(&RISCV64, &rules, &[("ra", ra), ("fp", fp)], &stack).0;
    assert_eq!(walked(after_call(1), STACK + 32), [0, 1, 2], "no frame yet");
    assert_eq!(walked(after_call(1), STACK + 16), [0, 1, 2], "frame made, no call yet");
    assert_eq!(walked(after_call(0), STACK + 16), [0, 1, 2], "stale after a call");
}

#[test]
fn a_frame_that_points_to_itself_ends_the_walk() {
    let registers = [("ra", after_call(0)), ("fp", STACK + 16)];
    let (frames, end, _) = walk(&RISCV64, &[None, None], &registers, &[STACK + 16, after_call(1)]);
    assert_eq!((frames, end), (vec![0, 1], WalkEnd::BadStack));
}

#[test]
fn a_frame_pointer_into_a_device_is_not_followed() {
    let by_fp = Rule { sp: Some(Value::register(FP)), ..FRAMED };
    for rule in [None, Some(by_fp)] {
        let (frames, end, reads) =
            walk(&RISCV64, &[rule], &[("ra", after_call(0)), ("fp", DEVICE + 16)], &[0]);
        assert_eq!((frames, end, reads), (vec![0], WalkEnd::BadStack, vec![]));
    }
}

#[test]
fn an_address_that_follows_no_call_is_no_caller() {
    let rules = [Some(FRAMED), Some(FRAMED)];
    let end_with = |address| walk(&RISCV64, &rules, &[], &[0, address]);
    assert_eq!(end_with(after_call(1) + 8).1, WalkEnd::BadReturnAddress);
    assert_eq!(end_with(DEVICE + 8), (vec![0], WalkEnd::BadReturnAddress, vec![STACK + 8, STACK]));
    assert_eq!(end_with(CODE + 0x100).1, WalkEnd::Root, "a new task's entry");
}

#[test]
fn deep_recursion_stops_at_the_limit() {
    let (frames, end, _) = walk(&RISCV64, &[Some(FRAMED)], &[], &[0, after_call(0)].repeat(20));
    assert_eq!((frames.len(), end), (8, WalkEnd::DepthLimit));
}

#[test]
fn a_trap_leads_to_the_interrupted_instruction_and_its_link_register() {
    let trap = Rule {
        sp: Some(Value::sum(SP, 16)),
        pc: Some(Value::stored_at(SP, 0)),
        link: Some(Value::stored_at(SP, 8)),
        ..Rule::blank(Entry::Trap)
    };
    let rules = [Some(trap), Some(FRAMELESS), Some(ROOT)];
    let (frames, end, _) = walk(&RISCV64, &rules, &[], &[CODE + 0x100, after_call(2)]);
    assert_eq!((frames, end), (vec![0, 1, 2], WalkEnd::Root));
    assert_eq!(walk(&RISCV64, &rules, &[], &[0x1_0000, 0]).1, WalkEnd::TrapFromUnknownCode);
    assert_eq!(
        walk(&RISCV64, &[Some(Rule::blank(Entry::Trap))], &[], &[0]).1,
        WalkEnd::TrapStateLost
    );
}

#[test]
fn a_trap_frame_serves_the_handler_and_its_tail_calls_but_no_new_task_on_the_same_stack() {
    const USERS_LINK: u64 = 0x1234;
    let endless = Rule { sp: FRAMED.sp, ..ROOT };
    let walked = |handler: u64, rule, saved_link| {
        let (traps, pc) = (TrapFrames::new(&RISCV64), CODE + 0x110);
        let (fp, link, extra, root_register) = Default::default();
        let trap =
            TrapFrame { mode: Mode::Kernel, pc, sp: STACK + 64, fp, link, extra, root_register };
        let handler = Code { module: ModuleId(0), address: LinkedAddress(CODE + handler * 0x100) };
        traps.begin(false);
        traps.start_handler(STACK + 16, HandlerEntry::JumpTo(handler, USERS_LINK), Some(trap));
        walk_with_trap_frames(&RISCV64, &[Some(rule), Some(ROOT)], &[], &[0, saved_link], &traps).0
    };
    assert_eq!(walked(0, FRAMED, USERS_LINK), [0, 1]);
    assert_eq!(walked(0, endless, 0), [0, 1]);
    assert_eq!(walked(5, FRAMED, USERS_LINK), [0, 1], "a tail call");
    assert_eq!(walked(5, FRAMED, CODE), [0], "a new task");
    assert_eq!(walked(5, endless, 0), [0], "a new task that keeps no return address");
}

#[test]
fn a_pointer_signature_is_stripped() {
    let leaf = Rule { sp: Some(Value::register(31)), pc: Some(Value::register(30)), ..FRAMELESS };
    let registers = [("x30", after_call(1) | 0x5a << 48), ("pauth_cmask", 0x7f << 48)];
    assert_eq!(walk(&AARCH64, &[Some(leaf), Some(ROOT)], &registers, &[0]).0, [0, 1]);
}

fn any_word() -> impl Strategy<Value = u64> {
    let on_the_stack = (0..40_u64).prop_map(|index| STACK + 8 * index);
    prop_oneof![any::<u64>(), on_the_stack, (0..5_u64).prop_map(after_call), Just(DEVICE + 16)]
}

fn any_rule() -> impl Strategy<Value = Option<Rule>> {
    let by_fp = Rule { sp: Some(Value::register(FP)), ..FRAMED };
    let trap = Rule { entry: Entry::Trap, ..FRAMED };
    prop::option::of(prop::sample::select(vec![FRAMELESS, FRAMED, ROOT, by_fp, trap]))
}

proptest! {
    #[test]
    fn any_chain_of_calls_is_found_whatever_else_is_on_the_stack(
        frames in vec((1..20_usize, any_word()), 1..7),
    ) {
        let rule = |&(words, _): &(usize, u64)| {
            Some(Rule { sp: Some(Value::sum(SP, 8 * (words as i32 + 1))), ..FRAMED })
        };
        let rules: Vec<_> = frames.iter().map(rule).chain([Some(ROOT)]).collect();
        let stack = (frames.iter().zip(1..))
            .flat_map(|(&(words, junk), caller)| [vec![junk; words], vec![after_call(caller)]].concat());
        let (found, end, _) = walk(&RISCV64, &rules, &[], &stack.collect::<Vec<_>>());
        prop_assert_eq!((found, end), ((0..rules.len() as u64).collect(), WalkEnd::Root));
    }

    #[test]
    fn any_stack_gives_only_code_and_no_device_is_read(
        rules in vec(any_rule(), 4),
        (ra, fp) in (any_word(), any_word()),
        stack in vec(any_word(), 1..40),
    ) {
        let (frames, _, reads) = walk(&RISCV64, &rules, &[("ra", ra), ("fp", fp)], &stack);
        prop_assert!(frames.len() <= 8 && frames.iter().all(|&function| function < 4));
        prop_assert!(reads.iter().all(|address| (CODE..STACK + 0x1000).contains(address)));
    }
}
