//! Functions in several pieces or with several names, and DWARF that is split or packed.

use std::fs;

use qperf_ci::Target;
use qperf_ci::guests::{Build, Compiler};

use super::loading::load_address;
use crate::support::Sandbox;

fn pieces(compiler: Compiler, flags: &[&str]) -> Build {
    Build::new(Target::Riscv64, "pieces.c").compiler(compiler).flags(flags)
}

fn has_inlined_frame(sandbox: &Sandbox) -> bool {
    let outer = sandbox.folded("run/stack.folded").with("outer");
    outer.assert_samples(30, 100_000, "outer");
    outer.percent(|stack| stack.join(";").ends_with("outer;inner;spin")) > 95.0
}

#[test]
fn a_cold_piece_is_no_entry_of_its_function() {
    let sandbox = Sandbox::with(&pieces(Compiler::Gcc, &["-g", "-freorder-blocks-and-partition"]));
    sandbox.llvm("llvm-nm", &["guest.elf"]).shows(&["handle.cold"]);
    sandbox.profile(0, &["--exact", "--period", "100"]);
    assert_eq!(sandbox.hotspots("run", "entries")["handle"], 50_000);
    let rare = sandbox.folded("run/stack.folded").with("rare");
    assert_eq!(rare.stacks(), ["_start;guest_main;handle;rare"]);
}

#[test]
fn a_function_answers_to_each_of_its_names() {
    const ALIAS: &str = "outer_by_another_name";
    let sandbox = Sandbox::with(&pieces(Compiler::Clang, &["-g"]));
    sandbox.profile(0, &["--focus", ALIAS]);
    assert_eq!(
        sandbox.folded("run/stack.focus.folded"),
        sandbox.folded("run/stack.folded").with("outer")
    );
    assert!(has_inlined_frame(&sandbox));
    sandbox.profile(0, &["--exact", "--ignore", ALIAS]);
    assert!(!sandbox.hotspots("run", "own").contains_key("outer"));
    sandbox.profile(0, &["--event", &format!("call:{ALIAS}")]);
    assert_eq!(sandbox.read("run/stack.folded"), "_start;guest_main;outer 1\n");

    let limit = format!("limit = [{{ function = \"{ALIAS}\", max = 1000 }}]");
    sandbox.write("qperf.toml", format!("[case.a]\nelf = \"guest.elf\"\n{limit}\n"));
    sandbox.exits(0, &["check", "--save-baseline"]);
    sandbox.exits(3, &["check"]).says(&["outer in run"]);
}

#[test]
fn a_name_that_is_only_part_of_a_symbol_gets_that_as_a_hint() {
    let sandbox = Sandbox::with(&pieces(Compiler::Clang, &[]));
    sandbox.objcopy(&["--redefine-sym", "handle=__kmalloc_noprof", "guest.elf"]);
    sandbox.profile(1, &["--event", "call:kmalloc"]).says(&["near names: __kmalloc_noprof"]);
}

#[test]
fn split_dwarf_is_read_and_kept_and_gets_a_warning_when_missing() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let sandbox = Sandbox::with(
            &Build::new(Target::Aarch64, "pieces.c").flags(&[version, "-gsplit-dwarf"]),
        );
        sandbox.profile(0, &[]);
        assert!(has_inlined_frame(&sandbox), "{version}");
        sandbox.llvm("llvm-dwp", &["guest.dwo", "-o", "package"]);
        fs::remove_file(sandbox.path("guest.dwo")).unwrap();
        sandbox.exits(0, &["report", "run"]);
        assert!(has_inlined_frame(&sandbox), "the run keeps its own copy");

        sandbox.profile(0, &[]).says(&["the split DWARF of guest.elf is missing"]);
        assert!(!has_inlined_frame(&sandbox));

        fs::rename(sandbox.path("package"), sandbox.path("guest.elf.dwp")).unwrap();
        sandbox.profile(0, &[]);
        assert!(has_inlined_frame(&sandbox), "{version}, packaged");
        sandbox.profile(0, &["--exact", "--ignore", "inner"]);
        assert!(sandbox.hotspots("run", "own")["outer"] < 10);
    }
}

/// GCC's assembler for RISC-V leaves function lengths to the linker, which never sees a `.dwo`
/// file.
#[test]
fn the_split_dwarf_of_gcc_for_risc_v_is_used_or_gets_a_warning() {
    let sandbox = Sandbox::with(&pieces(Compiler::Gcc, &["-g", "-gsplit-dwarf", "-mno-relax"]));
    let described = sandbox.llvm("llvm-dwarfdump", &["--name=outer", "guest.dwo"]).stdout;
    let lacks_lengths = described.contains("DW_AT_high_pc\t(0x0000000000000000)");
    let has_warned = sandbox.profile(0, &[]).stderr.contains("gives its functions no lengths");
    assert_eq!((has_warned, has_inlined_frame(&sandbox)), (lacks_lengths, !lacks_lengths));
}

#[test]
fn debug_sections_in_several_zstd_frames_are_read_whole() {
    let sandbox = Sandbox::with(&pieces(Compiler::Clang, &["-g", "-DBULKY_DWARF"]).unlinked());
    let (address, packing) = (load_address(Target::Riscv64), ["--compress-debug-sections=zstd"]);
    let image = sandbox.load("guest.elf", "program", "guest_main", address, &packing);
    sandbox.objcopy(&["--dump-section", ".debug_str=strings", "program", "copy"]);
    let frames = sandbox.bytes("strings").windows(4).filter(|it| it == b"\x28\xb5\x2f\xfd").count();
    assert!(frames > 2, "the linker packs each megabyte as a frame of its own");
    sandbox.loader(Target::Riscv64, &[image], &[]);
    let printed = sandbox.profile(0, &["--elf", "program"]);
    assert!(has_inlined_frame(&sandbox) && !printed.stderr.contains("damaged"));
}
