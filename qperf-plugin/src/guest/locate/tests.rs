//! Tests the locator on files of random bytes, in a fake guest.

use qperf_format::address::{Location, ModuleId, Placement, RunningAddress};
use qperf_format::arch::RISCV64;
use qperf_format::code_map::CodeMap;
use qperf_format::recording::{Module, Role};
use qperf_format::section::Section;

use super::{Arrival, Locator};
use crate::guest::machine::fake::FakeMachine;

const LINKED: u64 = 0xffff_ffff_8020_0000;
const LOADED: u64 = 0x8020_0000;
const PAGE: usize = 4096;

fn code(seed: u64) -> Vec<u8> {
    let mut state = seed;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..3 * PAGE).map(|_| next()).collect()
}

/// `code(1)` with one byte of its last page changed.
fn twin() -> Vec<u8> {
    let mut twin = code(1);
    twin[2 * PAGE + 100] ^= 1;
    twin
}

fn locator(role: Role, fixed_offset: Option<u64>, files: &[Vec<u8>]) -> Locator {
    let files = files.iter().zip(0..).map(|(bytes, id)| {
        let mut section = Section {
            address: LINKED,
            load_address: LOADED,
            bytes: bytes.clone(),
            ..Section::default()
        };
        section.mark_patchable(LINKED + 0x1200..LINKED + 0x1204);
        let (name, identity) = Default::default();
        let module = Module { id: ModuleId(id), name, identity, fixed_offset, role: role.clone() };
        let function_starts = (0..48).map(|index| LINKED + 0x100 * index).collect();
        (module, CodeMap { sections: vec![section], function_starts, ..CodeMap::default() })
    });
    Locator::new(&RISCV64, files, None, |_| {})
}

/// What runs 0x1234 bytes into this code.
fn locate(locator: &Locator, at: u64, running: &[u8]) -> Location {
    let mut machine = FakeMachine::default();
    machine.write(at, running);
    locator.record_translation(at + 0x1234, at + 0x1234);
    locator.location(RunningAddress(at + 0x1234), &machine)
}

fn found_in(module: u32) -> Location {
    Location::new(Some(ModuleId(module)), LINKED + 0x1234)
}

#[test]
fn code_is_found_where_linked_where_loaded_and_where_moved() {
    for role in [Role::Kernel, Role::Program] {
        for at in [LINKED, LOADED, 0x4321_0000, LINKED + 0x1000, 0x7000_0124] {
            let locator = locator(role.clone(), None, &[code(1)]);
            assert_eq!(locate(&locator, at, &code(1)), found_in(0), "{role:?} at {at:#x}");
            assert_eq!(locate(&locator, at, &code(2)).module(), None, "{role:?} at {at:#x}");
        }
    }
}

#[test]
fn a_patched_kernel_is_found_but_not_in_a_function_that_was_replaced() {
    let (locator, mut patched) = (locator(Role::Kernel, None, &[code(1)]), code(1));
    patched.chunks_mut(50).for_each(|function| function[..5].fill(0x90));
    assert_eq!(locate(&locator, 0x4321_0000, &patched), found_in(0));
    let mut replaced = code(1);
    replaced[0x1200..0x1300].copy_from_slice(&code(2)[..0x100]);
    assert_eq!(locate(&locator, 0x4321_0000, &replaced).module(), None);
}

#[test]
fn a_stated_address_needs_no_evidence() {
    let locator = locator(Role::Program, Some(0x5000_u64.wrapping_sub(LINKED)), &[code(1)]);
    assert_eq!(locate(&locator, 0x5000, &code(2)), found_in(0));
}

#[test]
fn a_program_may_differ_only_where_it_is_patchable() {
    let (locator, mut relocated) = (locator(Role::Program, None, &[code(1)]), code(1));
    relocated[0x1200..0x1204].fill(7);
    assert_eq!(locate(&locator, 0x5000, &relocated), found_in(0));
    assert_eq!(locate(&locator, 0x5000, &twin()).module(), None, "a twin has taken its place");
    assert_eq!(locate(&locator, 0x5000, &code(1)), found_in(0), "it has come back");
}

#[test]
fn twins_are_told_apart_by_any_page_that_is_mapped_and_otherwise_share_the_code() {
    let locator = locator(Role::Program, None, &[code(1), twin()]);
    assert_eq!(locate(&locator, 0x5000, &code(1)), found_in(0));
    assert_eq!(locate(&locator, 0x5000, &twin()), found_in(1));
    let shared = locate(&locator, 0x5000, &twin()[..2 * PAGE]);
    for file in [found_in(0), found_in(1)] {
        let Location::Known(code) = file else { unreachable!() };
        assert!(shared != file && locator.is(shared, code));
    }
}

#[test]
fn a_page_that_is_mapped_a_second_time_says_nothing_of_its_neighbours() {
    let (locator, mut machine) = (locator(Role::Kernel, None, &[code(1)]), FakeMachine::default());
    machine.write(0x9000, &code(2));
    machine.write(0xa000, &code(1)[PAGE..2 * PAGE]);
    let from = RunningAddress(0xa234);
    assert_eq!(locator.location(from, &machine), found_in(0));
    let alias = Placement { module: ModuleId(0), offset: 0x9000_u64.wrapping_sub(LINKED) };
    let arrival = Arrival { from: (from, alias), is_interrupted: false, is_in_other_space: false };
    let caller = |address| locator.caller(RunningAddress(address), arrival, &machine);
    assert_eq!([0x9800, 0xa800, 0xb800].map(caller), [None, Some(alias), None]);
    assert!(!locator.is_whole_at(alias));
}
