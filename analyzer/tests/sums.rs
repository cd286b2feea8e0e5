//! However a run is divided into phases, grouped, transformed or exported, its weights add up to the same.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use prost::Message;
use qperf_analyzer::internal::reports::report_files;
use qperf_analyzer::internal::run::{Run, Trigger};
use qperf_analyzer::{GroupBy, Options, Profile};
use qperf_binary::Binary;
use qperf_format::address::{Location, ModuleId};
use qperf_format::arch::Mode;
use qperf_format::event::{Event, EventKind};
use qperf_format::recording::{self, Moment, Reader, Record, Sample, SampleEncoder, Task, WalkEnd};
use serde_json::Value;

/// The markers end at 3 and 6.
const CONSOLE: &str = "..A\n.B\n..";
const PHASES: [(&str, std::ops::Range<u64>); 3] =
    [("boot", 0..3), ("workload", 3..6), ("post", 6..10)];
const EVENTS: [&str; 3] = ["instructions", "mmio", "call:f"];

#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<PprofSample>,
}

#[derive(Message)]
struct PprofSample {
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

/// Its addresses are offsets into the code.
fn any_sample() -> impl Strategy<Value = Sample> {
    let frame = (prop::option::weighted(0.9, Just(ModuleId(0))), 0..600_u64)
        .prop_map(|(module, address)| Location::new(module, address));
    let value = |(event, weight)| recording::Value { event, weight };
    let values = btree_map(0..EVENTS.len() as u8, prop_oneof![Just(1), 1..1_u64 << 24], 1..3)
        .prop_map(move |weights| weights.into_iter().map(value).collect());
    let moment = (0..1000_u64, 0..10_u64);
    let context = (prop::option::of(0..3_u32), select(&Mode::ALL), prop::option::of(0..3_u64));
    let top = (values, select(&["", "idle", "stalled"]));
    (moment, context, top, select(&WalkEnd::ALL), vec(frame, 1..6)).prop_map(
        |((micros, console), (cpu, mode, task), (values, label), end, stack)| Sample {
            moment: Moment { micros, console, ..Moment::default() },
            task: task.map(Task::AddressSpace),
            label: label.into(),
            cost_nanos: 0,
            cpu,
            mode,
            values,
            end,
            stack,
        },
    )
}

fn any_options() -> impl Strategy<Value = Options> {
    let groups = select(&[GroupBy::None, GroupBy::Cpu, GroupBy::Task, GroupBy::Mode]);
    let patterns = || vec("[aet]", 0..2);
    (groups, patterns(), patterns(), any::<bool>()).prop_map(
        |(group_by, keep, remove, collapse)| {
            let mut options = Options::default();
            (options.group_by, options.collapse_recursion) = (group_by, collapse);
            options.keep = keep.iter().map(|pattern| pattern.parse().unwrap()).collect();
            options.remove = remove.iter().map(|pattern| pattern.parse().unwrap()).collect();
            options.category = vec!["io=put|chat".parse().unwrap()];
            options
        },
    )
}

/// The reports of one event of the fixture's guest, had it given these samples.
fn reports(samples: &[Sample], event: &str, options: &Options) -> BTreeMap<String, Vec<u8>> {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/run-v1");
    let (stored, folder) = (Run::open(&fixture).unwrap(), tempfile::tempdir().unwrap());
    let code = Binary::open_all(&stored.kept_elfs(|_| true)).unwrap()[0].0.load_address();
    let mut reader = Reader::open(File::open(fixture.join("qperf.bin")).unwrap()).unwrap();
    let mut header = reader.header().clone();
    header.settings.events = vec![
        Event::instructions(1, false),
        Event::new(EventKind::Mmio, 1),
        Event::call("f", None, 1),
    ];
    let Ok(Some(Record::Module(module))) = reader.next_record() else { panic!("no module") };
    let mut encoder = SampleEncoder::default();
    for mut sample in samples.iter().cloned() {
        sample.stack.iter_mut().for_each(|frame| *frame = frame.plus(code));
        encoder.push(&sample);
    }
    let recording =
        [&header.bytes(), module.chunk().bytes(), encoder.take().unwrap().0.bytes()].concat();
    fs::write(folder.path().join("qperf.bin"), recording).unwrap();
    fs::write(folder.path().join("console.log"), CONSOLE).unwrap();
    let mut run = Run { folder: folder.path().into(), ..Run::default() };
    [run.window.start, run.window.stop] = ["A", "B"].map(|text| Some(Trigger::Marker(text.into())));

    let profile = Profile::of_run(&run, &stored.kept_elfs(|_| true), options)
        .unwrap()
        .of_event(event)
        .unwrap();
    let mut files = BTreeMap::new();
    let keep =
        |name: &str, content: &[u8]| files.insert(name.into(), content.into()).map_or(Ok(()), Err);
    report_files(&profile, &run, keep).unwrap();
    files
}

fn column_sum(file: &[u8], phase: &str, column: &str) -> u64 {
    let rows = csv::Reader::from_reader(file).into_deserialize::<BTreeMap<String, String>>();
    let rows = rows.map(Result::unwrap).filter(|row| row["phase"] == phase);
    rows.map(|row| row[column].parse::<u64>().unwrap()).sum()
}

fn sum(list: &Value, of: impl Fn(&Value) -> &Value) -> u64 {
    let numbers = list.as_array().unwrap().iter().flat_map(|item| of(item).as_array().unwrap());
    numbers.map(|number| number.as_u64().unwrap()).sum()
}

proptest! {
    #[test]
    fn weights_add_up(samples in vec(any_sample(), 1..40), options in any_options(), shown in 0..EVENTS.len()) {
        let files = reports(&samples, EVENTS[shown], &options);
        let json = |name: &str| serde_json::from_slice::<Value>(&files[name]).unwrap();
        let weight_of = |event: usize, sample: &Sample| {
            sample.values.iter().find(|it| usize::from(it.event) == event).map_or(0, |it| it.weight)
        };
        let weight = |sample: &Sample| weight_of(shown, sample);
        for (index, (phase, console)) in PHASES.into_iter().enumerate() {
            let inside = samples.iter().filter(|sample| console.contains(&sample.moment.console));
            let folded = str::from_utf8(&files[&format!("stack.{phase}.folded")]).unwrap();
            let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap().1);
            let sums: [u64; _] = [
                lines.map(|weight| weight.parse::<u64>().unwrap()).sum(),
                json(&format!("resolve.{phase}.stats.json"))["weight"].as_u64().unwrap(),
                json("report.json")["phases"][index]["total"].as_u64().unwrap(),
                column_sum(&files["hotspots.csv"], phase, "self"),
                column_sum(&files["hotspots.csv"], phase, "own"),
                column_sum(&files["hotspot_categories.csv"], phase, "own"),
                column_sum(&files["hotspot_categories.csv"], phase, "nearest"),
            ];
            prop_assert_eq!(sums, [inside.map(weight).sum::<u64>(); 7], "{}", phase);
        }

        let mut pprof = Vec::new();
        flate2::read::GzDecoder::new(&files["profile.pb.gz"][..]).read_to_end(&mut pprof).unwrap();
        let pprof = Pprof::decode(&pprof[..]).unwrap().samples;
        let firefox = json("profile.firefox.json");
        let title = firefox["meta"]["product"].as_str().unwrap().rsplit_once('(').unwrap().1;
        let worth: u64 = title.replace(|it: char| !it.is_ascii_digit(), "").parse().unwrap();
        let sums = [
            worth * sum(&firefox["threads"], |thread| &thread["samples"]["weight"]),
            sum(&json("profile.speedscope.json")["profiles"], |profile| &profile["weights"]),
            pprof.iter().map(|sample| sample.values[1]).sum(),
        ];
        prop_assert_eq!(sums, [samples.iter().map(weight).sum::<u64>(); 3]);

        for (index, event) in (0..EVENTS.len()).filter(|&event| event != shown).enumerate() {
            let phases = json("report.json")["other_events"][index]["phases"].clone();
            let sums: [u64; _] = [
                phases.as_array().unwrap().iter().map(|it| it["total"].as_u64().unwrap()).sum(),
                pprof.iter().map(|sample| sample.values[2 + index]).sum(),
            ];
            prop_assert_eq!(sums, [samples.iter().map(|it| weight_of(event, it)).sum::<u64>(); 2]);
        }
    }
}
