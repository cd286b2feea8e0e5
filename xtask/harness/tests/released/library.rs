//! A program that uses every documented item of the released libraries. It must compile as it is,
//! so add to it for a new release, but change nothing.

use std::fmt::Debug;
use std::hash::Hash;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;

use cargo_qperf::{BuildError, Guest, Perf};
use clap::{Args, FromArgMatches, Parser, ValueEnum};
use qperf_analyzer::{
    Category, ElfArgument, Error, FunctionCost, GroupBy, Options, Pattern, Phase, Profile,
    Replacement, Selection, SymbolStyle, View,
};
use serde::Serialize;

use crate::fixtures;

/// Compiles only if each of the types has all of the traits.
macro_rules! implement {
    ($($type:ty),+: $($traits:tt)+) => {
        const _: () = {
            const fn check<T: $($traits)+>() {}
            $(check::<$type>();)+
        };
    };
}

implement!(GroupBy, SymbolStyle: Copy + Debug + Default + Eq + ValueEnum);
implement!(Phase: Copy + Debug + Ord + Hash);
implement!(Selection: Copy + Debug + Eq);
implement!(Options: Clone + Debug + Default + PartialEq + Args + FromArgMatches);
implement!(Pattern, Replacement, Category: Clone + Debug + PartialEq + FromStr<Err = String>);
implement!(ElfArgument: Clone + Debug + Eq + FromStr<Err = String>);
implement!(FunctionCost: Clone + Debug + Default + Eq + Serialize);
implement!(Error: std::error::Error + Send + Sync + Unpin + 'static);
implement!(Perf: Args + FromArgMatches + Send + Sync + Unpin + 'static);
implement!(Guest: Clone + Debug);
implement!(
    Category, ElfArgument, FunctionCost, GroupBy, Guest, Options, Pattern, Phase, Profile,
    Replacement, Selection, SymbolStyle, View<'static>:
    Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static
);

type OpenRecording = fn(&Path, &[ElfArgument], &Options) -> Result<Profile, Error>;
type Build = fn(Option<&str>) -> Result<Guest, BuildError>;

const _: OpenRecording = Profile::open;
const _: fn(&Path, &Options) -> Result<Profile, Error> = Profile::open_run;
const _: fn(&Profile) -> &[String] = Profile::warnings;
const _: fn(&Profile) -> &'static str = Profile::unit;
const _: fn(&Profile) -> Selection = Profile::main_selection;
const _: for<'a> fn(&'a Profile, Selection) -> View<'a> = Profile::view;
const _: [fn(&View<'static>) -> u64; 2] = [View::sample_count, View::total];
const _: fn(&View<'static>) -> bool = View::is_exact;
const _: fn(&View<'static>) -> Vec<FunctionCost> = View::functions;
const _: [fn(&View<'static>) -> String; 4] =
    [View::folded, View::flame_graph, View::stats_json, View::depth_csv];
const _: fn(Selection) -> &'static str = Selection::name;
const _: fn(Phase) -> &'static str = Phase::name;
const _: [Phase; 3] = Phase::ALL;
const _: fn(Perf) -> ExitCode = Perf::run;
const _: fn(Perf, Build) -> ExitCode = Perf::run_with;
const _: fn(Box<dyn std::error::Error + Send + Sync>) -> BuildError = |error| error;
const _: for<'a> fn(View<'static>, &'a Profile) -> View<'a> = |view, _| view;

#[test]
fn a_run_gives_its_figures() -> Result<(), Error> {
    let mut options = Options::default();
    options.focus = Some("chatter".into());
    let profile = Profile::open_run(&fixtures().join("run-v1"), &options)?;
    assert_eq!((profile.unit(), profile.warnings().len()), ("instructions", 2));
    assert_eq!(profile.main_selection(), Selection::Phase(Phase::Workload));

    let workload = profile.view(profile.main_selection());
    assert_eq!(
        (workload.is_exact(), workload.total(), workload.sample_count()),
        (true, 28_677, 580)
    );
    let FunctionCost { name, self_cost, own, total, entries, hottest_line, .. } =
        workload.functions().remove(0);
    let hottest: (String, [u64; 3], Option<u64>, Option<String>) =
        (name, [self_cost, own, total], entries, hottest_line);
    assert_eq!(hottest, ("allocate".into(), [18_700, 18_700, 20_750], Some(1100), None));

    let focus = profile.view(Selection::Focus);
    assert_eq!(
        focus.folded(),
        "_start;guest_main;chatter 1350\n_start;guest_main;chatter;put_byte 1100\n"
    );
    assert_eq!(focus.depth_csv(), "depth,samples\n3,27\n4,22\n");
    assert!(focus.stats_json().contains("\"samples\": 49,"));
    assert!(focus.flame_graph().contains("<title>put_byte (1,100 instructions"));
    Ok(())
}

#[test]
fn a_recording_opens_with_every_option() -> Result<(), BuildError> {
    let mut options = Options::default();
    options.focus = None::<String>;
    options.group_by = GroupBy::Task;
    options.task = vec![String::from("large")];
    options.cpu = vec![0_u32];
    options.keep = vec![Pattern::from_str("main|chatter|put_byte")?];
    options.remove = vec![Pattern::from_str("main")?];
    options.replace = vec![Replacement::from_str("put_byte=chatter")?];
    options.collapse_recursion = true;
    options.category = vec![Category::from_str("console=chatter")?];
    options.symbol_style = SymbolStyle::Short;
    options.no_demangle = true;
    options.min_percent = 1_f64;
    options.top = 3_usize;
    options.start_sec = Some(0_f64);
    options.stop_sec = Some(60_f64);

    let run = fixtures().join("run-v1");
    let path: PathBuf = run.join("symbols/e5d0406633b23ec66bf8527651195ce2.elf");
    let elf = ElfArgument { path, address: None::<u64> };
    let profile = Profile::open(&run.join("qperf.bin"), &[elf], &options)?;
    let folded = profile.view(Selection::Whole).folded();
    assert!(folded.contains("task 8 large;chatter 2900\n"), "{folded}");
    Ok(())
}

#[test]
fn values_keep_their_names_and_defaults() {
    // `Phase` was released as exhaustive, so this match has no other arm.
    let position = |phase| match phase {
        Phase::Boot => 0,
        Phase::Workload => 1,
        Phase::Post => 2,
    };
    assert!(Phase::ALL.is_sorted() && Phase::ALL.map(position) == Phase::ALL.map(|it| it as u8));
    assert_eq!(Phase::ALL.map(Phase::name), ["boot", "workload", "post"]);
    let selections = [Selection::Whole, Selection::Phase(Phase::Post), Selection::Focus];
    assert_eq!(selections.map(Selection::name), ["run", "post", "focus"]);

    let groups = ["none", "cpu", "task", "mode"].map(|name| GroupBy::from_str(name, false));
    assert_eq!(groups, [GroupBy::None, GroupBy::Cpu, GroupBy::Task, GroupBy::Mode].map(Ok));
    let styles = ["full", "short", "module"].map(|name| SymbolStyle::from_str(name, false));
    assert_eq!(styles, [SymbolStyle::Full, SymbolStyle::Short, SymbolStyle::Module].map(Ok));
    let Options { group_by, symbol_style, min_percent, top, .. } = Options::default();
    assert_eq!((group_by, symbol_style), (GroupBy::None, SymbolStyle::Full));
    assert_eq!((min_percent, top), (0.02, 10));

    let elf = ElfArgument { path: "kernel.elf".into(), address: Some(0x8020_0000) };
    assert_eq!("kernel.elf@0x80200000".parse(), Ok(elf));
    assert_eq!(
        serde_json::to_value(FunctionCost::default()).unwrap().get("self"),
        Some(&serde_json::json!(0))
    );
}

#[test]
fn errors_can_be_made_and_shown() {
    let (path, text) = (|| PathBuf::from("culprit"), || String::from("culprit"));
    for error in [
        Error::Read { path: path(), reason: io::Error::other("") },
        Error::Write { path: path(), reason: io::Error::other("") },
        Error::Elf { path: path(), reason: text() },
        Error::Stored { path: path(), reason: text() },
        Error::DifferentElf { path: path(), recorded: text() },
        Error::Incomparable(text()),
        Error::Function(text()),
    ] {
        assert!(error.to_string().contains("culprit"), "{error}");
    }
}

#[test]
fn each_failure_keeps_its_variant() {
    let open = |recording: &str, elf: PathBuf| {
        let elfs = [ElfArgument { path: elf, address: None }];
        Profile::open(&fixtures().join(recording), &elfs, &Options::default()).err().unwrap()
    };
    let elf_of = |run: &str| {
        let mut symbols = fixtures().join(run).join("symbols").read_dir().unwrap();
        symbols.next().unwrap().unwrap().path()
    };
    let error = open("no-such-file", elf_of("run-v1"));
    assert!(matches!(error, Error::Read { .. }), "{error:?}");
    let error = open("run-v1/console.log", elf_of("run-v1"));
    assert!(matches!(error, Error::Stored { .. }), "{error:?}");
    let error = open("run-v1/qperf.bin", fixtures().join("no-such-file"));
    assert!(matches!(error, Error::Read { .. }), "{error:?}");
    let error = open("run-v1/qperf.bin", fixtures().join("run-v1/console.log"));
    assert!(matches!(error, Error::Elf { .. }), "{error:?}");
    let error = open("run-v1/qperf.bin", elf_of("slower-v1"));
    assert!(matches!(error, Error::DifferentElf { .. }), "{error:?}");
}

/// A kernel's own xtask.
#[derive(Parser)]
enum Task {
    Perf(Perf),
    Analyze(Box<Options>),
    Flattened {
        #[command(flatten)]
        perf: Perf,
        #[arg(long)]
        own_flag: bool,
    },
}

fn parse_perf(arguments: &[&str]) -> Perf {
    match Task::parse_from([&["xtask"], arguments].concat()) {
        Task::Perf(perf) | Task::Flattened { perf, .. } => perf,
        Task::Analyze(_) => panic!("{arguments:?} is not a perf task"),
    }
}

#[test]
fn an_xtask_runs_a_command_and_parses_options() {
    let out = tempfile::tempdir().unwrap();
    let [run, folder] =
        [&fixtures().join("call-v1"), out.path()].map(|it| it.display().to_string());
    assert_eq!(parse_perf(&["perf", "report", &run, "--out", &folder]).run(), ExitCode::SUCCESS);
    let folded = std::fs::read_to_string(out.path().join("stack.folded")).unwrap();
    assert!(folded.contains("small_objects;allocate 24000\n"), "{folded}");

    let Task::Analyze(options) = Task::parse_from(["xtask", "analyze"]) else { panic!() };
    assert_eq!(*options, Options::default());
}

#[test]
fn an_xtask_is_asked_for_its_guest() {
    let guest: Guest = Guest::new("kernel.elf")
        .image(PathBuf::from("kernel.bin"))
        .command(["make", "qemu"])
        .qemu_args(vec![String::from("-m 2G")])
        .markers("BEGIN", "END")
        .shell("$ ", "ls");
    let mut asked_for = None;
    let status = parse_perf(&["flattened", "--own-flag", "--arch", "aarch64"]).run_with(|arch| {
        // The closure gives its guest away, so it can be called only once.
        asked_for = Some((arch.map(str::to_owned), guest));
        Err("the kernel does not build".into())
    });
    assert_eq!((status, asked_for.unwrap().0.as_deref()), (ExitCode::FAILURE, Some("aarch64")));
}
