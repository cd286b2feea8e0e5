//! Tests function names in every output, and what is shown for code that has no name.

use std::fs;

use qperf_ci::Target;
use qperf_ci::guests::Build;

use crate::support::{Sandbox, assert_near};

/// Each awkward name as it is in the ELF, in most outputs, and in folded stacks.
const AWKWARD: [(&str, &str, &str); 5] = [
    ("</script><b>&amp;\"'`|", "</script><b>&amp;\"'`|", "</script><b>&amp:\"'`|"),
    ("esc\x1b[2J\nline", r"esc\u{1b}[2J\nline", r"esc\u{1b}[2J\nline"),
    ("ends in 12", "ends in 12", "ends in_12"),
    ("=cmd|calc!A1", "=cmd|calc!A1", "=cmd|calc!A1"),
    ("日本語, é", "日本語, é", "日本語, é"),
];
const ARRAY_METHOD: &str = "<[u8; 2] as names::Hot>::burn";

fn names(flags: &[&str]) -> Sandbox {
    Sandbox::with(&Build::new(Target::Riscv64, "names.rs").flags(flags))
}

fn leaves(sandbox: &Sandbox) -> Vec<String> {
    sandbox
        .hotspots("run", "own")
        .into_iter()
        .filter(|&(_, own)| own > 100_000)
        .map(|(name, _)| name)
        .collect()
}

#[test]
fn awkward_names_stay_one_frame_of_text_in_every_output() {
    let sandbox = names(&["-g"]);
    for (index, (name, ..)) in AWKWARD.iter().enumerate() {
        sandbox.patch(
            "guest.elf",
            format!("placeholder_{index}_with_room_for_any_name").as_bytes(),
            name.as_bytes(),
        );
    }
    let printed = sandbox.profile(0, &["--period", "1000", "--top", "30", "--focus", ARRAY_METHOD]);
    assert!(!printed.stdout.contains('\x1b'));

    let folded = sandbox.folded("run/stack.folded");
    let svg = sandbox.read("run/flamegraph.svg");
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let svg = roxmltree::Document::parse_with_options(&svg, options).unwrap();
    let titles: Vec<_> = svg
        .descendants()
        .filter(|node| node.has_tag_name("title"))
        .filter_map(|node| node.text())
        .collect();
    let report = sandbox.json("run/report.json");
    let (table, markdown) = (sandbox.hotspots("run", "own"), sandbox.read("run/report.md"));
    let array = ("", ARRAY_METHOD, "<[u8: 2] as names::Hot>::burn");
    for (_, shown, in_folded) in AWKWARD.into_iter().chain([array]) {
        let weight = folded.weight(|stack| stack == ["_start", "guest_main", in_folded]);
        assert_near(weight as f64, 400_000.0, 3000.0, in_folded);
        assert!(
            titles
                .iter()
                .any(|title| title.starts_with(&format!("{in_folded} (")) && !title.contains("%;")),
            "{titles:?}"
        );
        assert!(
            report["phases"][0]["hottest"]
                .as_array()
                .unwrap()
                .iter()
                .any(|function| function["name"] == shown)
        );
        assert_eq!(
            table[&format!("{}{shown}", if shown.starts_with('=') { "'" } else { "" })],
            weight
        );
        let span =
            if shown.contains('`') { format!("`` {shown} ``") } else { format!("`{shown}`") };
        let cell = format!("| {} |", span.replace('|', "\\|"));
        assert!(markdown.contains(&cell), "{cell} in {markdown}");
    }
    assert!(!sandbox.read("run/flamegraph.html").contains("</script><b>"));
    assert_eq!(
        sandbox.folded("run/stack.focus.folded").stacks(),
        [format!("_start;guest_main;{}", array.2)]
    );
}

#[test]
fn both_rust_manglings_and_other_hashes_give_the_same_names() {
    let builds: [&[&str]; 3] =
        [&["-g"], &["-g", "-Csymbol-mangling-version=v0"], &["-Cmetadata=other"]];
    for flags in builds {
        let sandbox = names(flags);
        sandbox.profile(0, &["--period", "1000"]);
        let mut found = leaves(&sandbox);
        found.retain(|name| !name.starts_with("placeholder"));
        assert_eq!(
            found,
            [ARRAY_METHOD, "fs::Inode::read", "names::Queue::drain", "names::größe"],
            "{flags:?}"
        );
    }
}

#[test]
fn dwarf_gives_inlined_frames_and_lines_even_compressed_or_in_a_separate_file() {
    let sandbox = names(&["-g"]);
    let line = include_str!("../../../../ci/guests/names.rs")
        .lines()
        .position(|line| line == "    inlined();")
        .unwrap()
        + 1;
    let check = |elfs: &[&str]| {
        sandbox.record(&[elfs, &["--period", "1000"]].concat());
        assert_eq!(
            sandbox.folded("run/stack.folded").with("names::inlined").stacks(),
            ["_start;guest_main;names::größe;names::inlined"]
        );
        assert!(sandbox.read("run/hotspots.csv").contains(&format!("names.rs:{line}\n")));
    };
    check(&["--elf", "guest.elf"]);
    sandbox.objcopy(&["--compress-debug-sections=zlib", "guest.elf", "packed.elf"]);
    check(&["--elf", "packed.elf"]);
    sandbox.objcopy(&["--only-keep-debug", "guest.elf", "guest.debug"]);
    sandbox.objcopy(&["--strip-all", "guest.elf", "stripped.elf"]);
    check(&["--elf", "stripped.elf", "--elf", "guest.debug"]);
    sandbox.objcopy(&["--add-gnu-debuglink=guest.debug", "stripped.elf", "linked.elf"]);
    check(&["--elf", "linked.elf"]);

    sandbox.record(&["--elf", "stripped.elf"]).says(&["not stripped"]);
    assert_eq!(leaves(&sandbox), ["[unknown]"]);
}

#[test]
fn styles_shorten_names_and_mangled_ones_can_be_kept() {
    let sandbox = names(&[]);
    sandbox.profile(0, &["--period", "1000", "--symbol-style", "short"]);
    assert!(leaves(&sandbox).contains(&"drain".into()));
    sandbox.exits(0, &["report", "run", "--symbol-style", "module"]);
    assert!(leaves(&sandbox).contains(&"Queue::drain".into()));
    sandbox.exits(0, &["report", "run", "--no-demangle"]);
    assert!(leaves(&sandbox).contains(&"_ZN2fs5Inode4readEPci".into()));
}

#[test]
fn assembly_has_its_own_names_and_no_mapping_symbols() {
    for target in [Target::Riscv64, Target::Aarch64, Target::CortexM] {
        let sandbox =
            Sandbox::with(&Build::new(target, "counts.S").flags(&["-Wa,-L", "-DWITHOUT_SIZES"]));
        sandbox.profile(0, &["--period", "251"]);
        crate::counts::assert_shares(&sandbox, target.name());
    }
}

#[test]
fn one_broken_compile_unit_costs_only_its_own_detail() {
    let sandbox = Sandbox::new();
    let guest = Build::new(Target::Riscv64, "console.c")
        .flags(&["-g", "-DSCRIPT=\"~\""])
        .with_board_debug_info();
    sandbox.build("guest.elf", &guest);
    sandbox.objcopy(&["--dump-section=.debug_info=info", "guest.elf", "unused"]);
    let mut info = fs::read(sandbox.path("info")).unwrap();
    // The board's compile unit comes first, and this field is its DWARF version.
    info[4] = 0x77;
    sandbox.write("info", info);
    sandbox.objcopy(&["--update-section=.debug_info=info", "guest.elf"]);

    let printed = sandbox.profile(0, &["--period", "1000"]);
    assert_eq!(printed.stderr.matches("damaged").count(), 1, "{}", printed.stderr);
    assert_eq!(
        sandbox.folded("run/stack.folded").with("spin").stacks(),
        ["_start;guest_main;work;spin"]
    );
}

#[test]
fn firmware_at_the_low_half_of_a_kernel_address_is_one_region_and_not_the_kernel() {
    let sandbox = Sandbox::new();
    sandbox.build("kernel.elf", &Build::new(Target::Riscv64, "counts.S").at(0xffff_ffff_8000_0000));
    let opensbi = ["--", "qemu-system-riscv64", "-M", "virt", "-nographic", "-nic", "none"];
    let flags = [
        "--elf",
        "kernel.elf",
        "--period",
        "1000",
        "--stop-marker",
        "Boot HART ID",
        "--post-timeout",
        "0",
    ];
    sandbox.record(&[&flags[..], &opensbi].concat()).says(&[
        "in firmware mode",
        "--elf",
        "no sample fell in the code of kernel.elf",
    ]);
    assert_eq!(sandbox.folded("run/stack.folded").stacks(), ["[unknown firmware code]"]);
    assert_eq!(sandbox.json("run/resolve.stats.json")["unresolved"]["no_elf"]["percent"], 100.0);
}
