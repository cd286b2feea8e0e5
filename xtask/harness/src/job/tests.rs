use std::time::Duration;

use clap::Parser;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use qperf_analyzer::Options;

use super::*;
use crate::error::{Error, InputError, UsageError};

#[derive(Parser)]
#[command(no_binary_name = true)]
struct CommandLine {
    #[command(flatten)]
    flags: GivenFlags<RecordFlags>,
    #[command(flatten)]
    options: GivenFlags<Options>,
}

fn config(text: &str) -> Result<Config, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Config::find(Some(file.path()))
}

/// The job of the file's last case, or of its top level, under these flags and over a supplied kernel.
fn job(flags: &str, file: &str) -> Result<Job, Error> {
    let CommandLine { flags, options } = CommandLine::parse_from(flags.split_whitespace());
    let config = config(file)?;
    let kernel = Guest::new("supplied.elf").markers("GO", "END").qemu_args(["-m 1G"]);
    let case = config.cases.last().unwrap_or(&config.shared);
    let mut sources = Sources::new(flags.layer.over(&options.layer), case.keys.clone());
    sources.ask_for_guest(Some(Box::new(|_| Ok(kernel))))?;
    sources.into_job()
}

/// Each event as `NAME/PERIOD`.
fn events(flags: &str, file: &str) -> String {
    let events = job(flags, file).unwrap().sampling.events.into_iter().map(|it| it.event);
    Vec::from_iter(events.map(|event| format!("{}/{}", event.name, event.period))).join(" ")
}

fn refusal(flags: &str, file: &str) -> UsageError {
    match job(flags, file) {
        Err(Error::Usage(error)) => error,
        other => panic!("{flags}: {other:?}"),
    }
}

#[test]
fn given_flags_override_the_case_which_overrides_the_top_level_and_the_supplied_kernel() {
    let file = "timeout = 1\npost-timeout = 2\ntop = 3\nmin-percent = 4\nqemu-arg = ['-a']\n\
                [case.x]\ntimeout = 5\nstop-at = 'f'";
    let job = job("--post-timeout 6 --top 7 --qemu-arg -b", file).unwrap();
    let Supervision { timeout, post_timeout, .. } = job.supervision;
    assert_eq!([timeout, post_timeout], [5, 6].map(Duration::from_secs));
    assert_eq!((job.options.top, job.options.min_percent), (7, 4.0));
    assert_eq!(job.guest.elf[0].path.to_str(), Some("supplied.elf"));
    assert_eq!(job.guest.qemu_arg, ["-m 1G", "-a", "-b"]);
    let boundaries = [job.window.start, job.window.stop].map(|it| it.unwrap().to_string());
    assert_eq!(boundaries, [r#"marker "GO""#, r#"function "f""#]);
}

#[test]
fn a_kernel_that_is_named_leaves_the_supplied_one_out() {
    for (flags, file) in [("--elf k.elf", ""), ("", "elf = 'k.elf'")] {
        let job = job(flags, file).unwrap();
        assert_eq!((job.guest.elf.len(), job.guest.qemu_arg.len(), job.window.start), (1, 0, None));
    }
}

#[test]
fn a_flag_adds_to_a_list_that_a_case_replaces() {
    let file =
        "elf = 'k'\nqemu-arg = ['-a']\nsymbols = 's'\n[case.x]\nqemu-arg = '-b'\nsymbols = []";
    let guest = job("--qemu-arg -c --elf other", file).unwrap().guest;
    assert_eq!(guest.qemu_arg, ["-b", "-c"]);
    assert_eq!((guest.symbols.len(), guest.elf.len()), (0, 1));
}

#[test]
fn another_workload_drops_the_markers_of_the_file_unless_a_case_sets_it() {
    let file = "elf = 'k'\nshell-prefix = '$'\nworkload = 'a'\nstart-marker = 'GO'\n[case.x]\nworkload = 'b'";
    assert!(job("", file).unwrap().window.start.is_some());
    assert!(job("--workload c", file).unwrap().window.start.is_none());
}

#[test]
fn the_merge_runs_no_build() {
    assert!(job("", "build = 'false'").is_ok());
}

#[test]
fn only_a_tilde_that_starts_a_path_is_the_home_folder() {
    let keys = |home: &str| {
        let file = format!(
            "elf = '{home}/k'\nshell-prefix = '~/ #'\nimage = '~k'\n\
             [case.a]\nsymbols = ['{home}', 'a~/b']\nqemu-arg = ['-bios {home}/b', '-append x ~/y']"
        );
        config(&file).unwrap().cases.remove(0).keys
    };
    let expanded = keys("~");
    assert_eq!(expanded, keys(std::env::home_dir().unwrap().to_str().unwrap()));
    for kept in ["~/ #", "~k", "a~/b", "-append x ~/y"] {
        assert!(format!("{expanded:?}").contains(kept), "{kept}");
    }
}

#[test]
fn a_common_setting_goes_to_the_events_that_it_suits() {
    for (flags, expected) in [
        ("", "instructions/100000"),
        ("--freq 500", "wall/2000000"),
        ("--event mmio --event instructions --period 50", "mmio/1 instructions/50"),
        ("--event mmio --event call:f,period=3 --period 50", "mmio/50 call:f/3"),
        (
            "--event call:f,weight=arg1 --event call:g --event mmio --weight arg0",
            "call:f by arg1/1 call:g by arg0/1 mmio/1",
        ),
        ("--event call:f --event call:f,weight=arg1", "call:f/1 call:f by arg1/1"),
        ("--event call:f<a,b>,period=2", "call:f<a,b>/2"),
    ] {
        assert_eq!(events(flags, ""), expected);
    }
}

#[test]
fn a_setting_in_the_file_stays_with_its_own_event() {
    let file = "event = ['instructions', 'call:f,period=3', 'mmio']\nperiod = 50\nweight = 'arg1'";
    for (flags, expected) in [
        ("", "instructions/50 call:f by arg1/3 mmio/1"),
        ("--period 7", "instructions/7 call:f by arg1/3 mmio/1"),
        ("--event mmio", "mmio/1"),
        ("--event call:g --event instructions", "call:g/1 instructions/50"),
        ("--event call:f --period 9", "call:f by arg1/9"),
        ("--freq 10", "wall/100000000"),
    ] {
        assert_eq!(events(flags, file), expected);
    }
    assert_eq!(events("", "event = ['call:f', 'call:f by arg2']"), "call:f/1 call:f by arg2/1");
}

#[test]
fn events_that_do_not_go_together_are_refused() {
    use UsageError::*;
    let calls =
        |count| (0..count).map(|index| format!("--event call:f{index} ")).collect::<String>();
    assert_eq!(job(&calls(64), "").unwrap().sampling.events.len(), 64);
    assert!(matches!(refusal(&calls(65), ""), TooManyEvents(65)));
    assert!(matches!(refusal("--event mmio --event wall", ""), WallWithOthers));
    assert!(matches!(refusal("--event mmio --event mmio,period=2", ""), RepeatedEvent(_)));
    assert!(matches!(
        refusal("--event call:f --event call:f,weight=arg0 --weight arg0", ""),
        RepeatedEvent(_)
    ));
    assert!(matches!(refusal("--event mmio,weight=arg0", ""), WeightWithoutCall));
    assert!(matches!(refusal("--weight arg0", ""), WeightWithoutCall));
    assert!(matches!(refusal("", "weight = 'arg0'"), WeightWithoutCall));
    assert!(matches!(refusal("--event mmio --freq 5", ""), FrequencyWithoutWall));
    assert!(matches!(refusal("--period 5", "event = 'wall'"), PeriodForWall));
    assert!(matches!(refusal("--event wall", "exact = true"), ExactWall));
    assert!(matches!(
        refusal("--event instructions --event mmio,period=2 --exact", ""),
        ExactWithPeriod(_)
    ));
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_cure() {
    let limit = |keys| format!("[[case.x.limit]]\n{keys}");
    for (text, cure) in [
        ("perod = 5".into(), r#"did you mean "period""#),
        ("event = 'mmio,call:f'".into(), "repeat --event"),
        ("event = 'mmio,perod=1'".into(), "period, freq and weight"),
        ("event = 'mmio,period=0'".into(), "from 1 to"),
        ("event = 'mmio,period=1,period=2'".into(), "set twice"),
        ("command = 'make qemu'".into(), "a list of words"),
        ("workload = ['a', 'b']".into(), "workload takes one value"),
        ("period = 'many'".into(), "write a whole number"),
        ("[case.x.limit]".into(), "double brackets"),
        ("exact = 'true'".into(), "must be true or false"),
        ("timeout = false".into(), "takes a value"),
        ("[case.7]".into(), "not a number"),
        ("case.x = 1".into(), "must be a table"),
        (limit("relative = 0.1"), "with its sign"),
        (limit("phase = 'work'\nmax = 1"), "boot, workload, post, run"),
        (limit("function = 'f'"), "needs relative, absolute or max"),
        (limit("cost = 'total'\nmax = 1"), "limit on a function"),
        (limit("metric = 'm'\nevent = 'mmio'\nmax = 1"), "takes no event"),
        (limit("absolute = -1"), "numbers that are not negative"),
    ] {
        let error = config(&text).unwrap_err().to_string();
        assert!(error.contains(cure), "{text}: {error}");
    }
}

/// A sound line of the file, and the flags that say the same.
const SETTINGS: [(&str, &str); 10] = [
    ("elf = ['a.elf', 'b.elf@0x1000']", "--elf a.elf --elf b.elf@0x1000"),
    (
        "event = ['instructions', 'call:f,weight=arg1']",
        "--event instructions --event call:f,weight=arg1",
    ),
    ("period = 77", "--period 77"),
    ("exact = true", "--exact"),
    ("deterministic = false", ""),
    ("start-marker = '-größe'", "--start-marker -größe"),
    ("timeout = 1.5", "--timeout 1.5"),
    ("qemu-arg = ['-s']", "--qemu-arg -s"),
    ("remove = ['^a', 'b$']", "--remove ^a --remove b$"),
    ("category = { io = 'x|y' }", "--category io=x|y"),
];

proptest! {
    #[test]
    fn keys_give_the_job_of_their_flags_wherever_they_stand_and_however_the_file_was_saved(
        settings in subsequence(&SETTINGS, 0..=SETTINGS.len()).prop_shuffle(),
        case_starts: prop::sample::Index,
        (mark, line_end) in ("\u{feff}?", "( # note)?(\r?\n){1,2}"),
    ) {
        let (mut lines, flags): (Vec<_>, Vec<_>) = settings.into_iter().unzip();
        lines.insert(case_starts.index(lines.len() + 1), "[case.x]");
        let stored = job("", &(mark + &lines.join(&line_end))).unwrap();
        prop_assert_eq!(format!("{stored:?}"), format!("{:?}", job(&flags.join(" "), "").unwrap()));
    }

    #[test]
    fn any_file_gives_a_job_or_an_error_that_names_the_file(
        lines in vec(
            (
                select(&["", "case.x.", "case.x.limit."]),
                select(&["event", "period", "freq", "weight", "exact", "command", "limit", "max", "case", "cpu", "x"]),
                select(&["0", "-1", "7", "1e99", "nan", "true", "''", "'mmio'", "'arg9'", "['wall', 'wall']", "[[]]", "[{}]", "{ a = 1 }", "2020-01-01", "'"]),
            ),
            1..4,
        ),
    ) {
        let file: String = lines.iter().map(|(table, key, value)| format!("{table}{key} = {value}\n")).collect();
        match job("", &file) {
            Ok(job) => prop_assert!(job.sampling.events.iter().all(|it| it.event.period > 0) && !job.sampling.events.is_empty()),
            Err(Error::Input(InputError::Config { reason, .. })) => prop_assert!(!reason.is_empty()),
            Err(error) => prop_assert!(matches!(error, Error::Usage(_)), "{}", error),
        }
    }
}
