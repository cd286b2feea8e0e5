use std::io::Cursor;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::sample_codec::{COST_STEP, LAYOUT};
use super::*;
use crate::address::{Code, CodeRanges, LinkedAddress, Location, ModuleId, Placement};
use crate::arch::{Mode, RISCV64};
use crate::bytes::Decoder;
use crate::event::{Event, EventKind};
use crate::settings::{Callchain, IgnoredFunction, MarkedFunction, Settings};

use crate::timing::{Timed, Timing};

const LAST_MODULE: ModuleId = ModuleId(u32::MAX);

fn header() -> Header {
    let entry = Code { module: LAST_MODULE, address: LinkedAddress(8) };
    let end = Code { address: LinkedAddress(u64::MAX), ..entry };
    let settings = Settings {
        arch: &RISCV64,
        events: vec![
            Event::instructions(1000, true),
            Event::new(EventKind::Mmio, 1),
            Event::call("f", Some(1), 3),
        ],
        callchain: Callchain::FramePointer,
        max_depth: 9,
        marked_functions: vec![MarkedFunction { name: "f".into(), entry, once: true }],
        markers: vec!["GO".into()],
        ignored: vec![IgnoredFunction { name: "wait".into(), code: CodeRanges::new([entry..end]) }],
        cache: Some(crate::cache::CacheModel { starts_cold: true, ..Default::default() }),
        only: Some(crate::phase::Phase::Workload),
        memory: Some(crate::memory::Memory { allocators: vec!["malloc".into()], refusal: None }),
        timing: Some(Timing {
            traced: vec![Timed { name: "read".into(), argument: Some(1) }],
            instruction_shift: Some(0),
            ..Timing::default()
        }),
    };
    Header { settings, plugin_api: 4 }
}

fn any_sample() -> impl Strategy<Value = Sample> {
    let module = select(&[None, Some(ModuleId(0)), Some(ModuleId(300)), Some(LAST_MODULE)]);
    let location = (module, prop_oneof![0..3_u64, any::<u64>()])
        .prop_map(|(module, address)| Location::new(module, address));
    let moment = (any::<[u64; 2]>(), 0..3_u64, 0..3_u64).prop_map(
        |([micros, instructions], console, marks)| Moment { micros, instructions, console, marks },
    );
    let (mode, end) = (select(&Mode::ALL), select(&WalkEnd::ALL));
    let task = prop_oneof![
        any::<Option<u64>>().prop_map(|root| root.map(Task::AddressSpace)),
        (0..2_u64, "[aé]?").prop_map(|(id, name)| Some(Task::Stated { id, name })),
        (any::<Option<u64>>(), "[aé]?", any::<Option<u64>>())
            .prop_map(|(id, name, address_space)| Some(Task::Observed { id, name, address_space })),
        Just(Some(Task::Nobody)),
    ];
    let value = (0..3_u8, prop_oneof![Just(1), any::<u64>()])
        .prop_map(|(event, weight)| Value { event, weight });
    let context = (any::<Option<u32>>(), mode, task, vec(value, 1..3), "[aé]?");
    (moment, context, end, 0..u32::MAX / COST_STEP, vec(location, 1..5)).prop_map(
        |(moment, (cpu, mode, task, values, label), end, cost, stack)| Sample {
            moment,
            cpu,
            mode,
            task,
            values,
            label,
            end,
            cost_nanos: cost * COST_STEP,
            stack,
        },
    )
}

fn recording(chunks: &[Vec<Sample>]) -> Vec<u8> {
    let mut file = header().bytes();
    let mut encoder = SampleEncoder::default();
    for samples in chunks {
        samples.iter().for_each(|sample| encoder.push(sample));
        file.extend(encoder.take().unwrap().0.bytes());
    }
    file
}

fn records(reader: &mut Reader<impl std::io::Read + std::io::Seek>) -> Vec<Record> {
    std::iter::from_fn(|| reader.next_record().unwrap()).collect()
}

/// Like the analyzer, this goes through all records before it decodes any samples.
fn read_samples(file: &[u8]) -> Result<Vec<Sample>, OpenError> {
    let mut reader = Reader::open(Cursor::new(file))?;
    assert_eq!(*reader.header(), header());
    let mut samples = Vec::new();
    for record in records(&mut reader) {
        if let Record::Samples(chunk) = record
            && let Ok(mut decoder) = reader.samples(chunk)?
        {
            while let Some(sample) = decoder.next_sample().unwrap() {
                samples.push(sample.clone());
            }
        }
    }
    Ok(samples)
}

proptest! {
    #[test]
    fn samples_come_back_as_written(chunks in vec(vec(any_sample(), 1..9), 0..4)) {
        prop_assert_eq!(read_samples(&recording(&chunks)).unwrap(), chunks.concat());
    }

    #[test]
    fn spans_and_times_come_back_as_written(
        parts in vec((any_sample(), select(&SpanKind::KNOWN), 0..2_u8, any::<[u64; 4]>(), 0..3_u64, any::<[bool; 2]>()), 1..9),
    ) {
        let (mut spans, mut times, mut encoder) = (Vec::new(), Times::default(), SpanEncoder::default());
        for (whole, kind, subject, [key, start_nanos, elapsed_nanos, instructions], context, [has_stack, is_unfinished]) in parts {
            let Sample { moment, cpu, task, mode, end, stack, .. } = whole;
            let bare = Sample { moment: Moment { instructions: 0, ..moment }, cpu, task, ..Sample::default() };
            times.0.push((start_nanos, bare.moment));
            let (sample, host_micros) = if has_stack { (Sample { mode, end, stack, ..bare }, key) } else { (bare, 0) };
            let span = Span { kind, subject, key, is_unfinished, start_nanos, elapsed_nanos, host_micros, instructions, own_instructions: is_unfinished.then_some(instructions / 2), context, sample };
            encoder.push(&span);
            spans.push(span);
        }
        let file = [&header().bytes(), encoder.take().unwrap().0.bytes(), times.chunk().bytes()].concat();
        let mut reader = Reader::open(Cursor::new(file)).unwrap();
        let [Record::Spans(first), Record::Times(second)] = records(&mut reader)[..] else { panic!("other records") };
        prop_assert_eq!(reader.times(second).unwrap(), Ok(times));
        let mut decoder = reader.spans(first).unwrap().unwrap();
        prop_assert_eq!(Vec::from_iter(std::iter::from_fn(|| decoder.next_span().unwrap().cloned())), spans);
    }

    #[test]
    fn a_truncated_file_keeps_its_whole_chunks(chunks in vec(vec(any_sample(), 1..9), 2), lost in 1..9_usize) {
        let file = recording(&chunks);
        prop_assert_eq!(&read_samples(&file[..file.len() - lost]).unwrap(), &chunks[0]);
    }

    #[test]
    fn damage_never_invents_a_sample(
        chunks in vec(vec(any_sample(), 1..9), 1..4),
        at: prop::sample::Index,
        flip in 1..=255_u8,
    ) {
        let mut file = recording(&chunks);
        *at.get_mut(&mut file) ^= flip;
        let written = chunks.concat();
        let read = read_samples(&file).unwrap_or_default();
        prop_assert!(read.len() < written.len());
        prop_assert!(read.iter().all(|sample| written.contains(sample)));
    }

    #[test]
    fn any_payload_decodes_or_is_refused(payload in vec(prop_oneof![0..4_u8, any::<u8>()], 0..64)) {
        let events = header().settings.events;
        for layout in [LAYOUT, version1::SAMPLE_LAYOUT] {
            let mut decoder = SampleDecoder::new(&payload, layout, &events);
            while let Ok(Some(sample)) = decoder.next_sample() {
                prop_assert!(!sample.stack.is_empty());
                prop_assert!(sample.values.iter().all(|value| value.event < 3));
            }
        }
        if let Ok(Paths { first, paths }) = Paths::decode(&mut Decoder(&payload)) {
            prop_assert!(paths.iter().zip(first..).all(|(path, id)| path.parent().is_none_or(|it| it < id)));
        }
        if let Ok(counts) = PathCounts::decode(&mut Decoder(&payload)) {
            prop_assert!(counts.costs.iter().all(|it| (it.code as usize) < counts.code.len()));
        }
        for kind in 0..10 {
            if let Ok(Some(record)) = Record::decode(kind, &mut Decoder(&payload)) {
                let again = Record::decode(kind, &mut Decoder(payload_of(&chunk_of(&record))));
                prop_assert_eq!(again, Ok(Some(record)));
            }
        }
    }
}

fn small_records() -> [Record; 5] {
    let (name, identity) = ("é".to_owned(), "id".to_owned());
    let moment = Moment { micros: 1, instructions: 2, console: 3, marks: 4 };
    let placement = Placement { module: LAST_MODULE, offset: 1 << 63 };
    [
        Record::Mark(Mark {
            kind: MarkKind::Named,
            name: name.clone(),
            moment,
            cpu: None,
            amount: 0,
        }),
        Record::Counter(Counter { name: name.clone(), total: 8 }),
        Record::Module(Module {
            id: LAST_MODULE,
            name,
            identity,
            fixed_offset: Some(u64::MAX),
            role: Role::Shared(vec![placement]),
        }),
        Record::Map(Map { placement, address_space: Some(0x1000) }),
        Record::Summary(Summary {
            micros: 1,
            instructions: 2,
            dropped_samples: 3,
            dropped_marks: 4,
            faults: 5,
            cpu_micros: 6,
            peak_memory_bytes: 7,
        }),
    ]
}

fn chunk_of(record: &Record) -> Chunk {
    match record {
        Record::Module(module) => module.chunk(),
        Record::Map(map) => map.chunk(),
        Record::Mark(mark) => mark.chunk(),
        Record::Counter(counter) => counter.chunk(),
        Record::Summary(summary) => summary.chunk(),
        other => panic!("{other:?} is not a small record"),
    }
}

fn payload_of(chunk: &Chunk) -> &[u8] {
    &chunk.bytes()[chunk::ENVELOPE_LENGTH..]
}

#[test]
fn records_come_back_as_written_among_kinds_and_fields_of_a_later_release() {
    let mut file = header().bytes();
    for chunk in small_records().iter().map(chunk_of) {
        let with_more_fields = [payload_of(&chunk), b"more"].concat();
        file.extend(Chunk::new(chunk.bytes()[0], &with_more_fields).bytes());
        file.extend(Chunk::new(200, b"a kind that is not known yet").bytes());
    }
    let mut reader = Reader::open(Cursor::new(file)).unwrap();
    assert_eq!(records(&mut reader), small_records());
    assert!(!reader.has_remainder());
}

#[test]
fn an_event_of_a_later_release_keeps_its_name() {
    let bytes = [&[11, 99, 4][..], b"miss", &[1], b"?", &[7, 0], b"x"].concat();
    let event = Event::decode(&mut Decoder(&bytes)).unwrap();
    assert_eq!((event.kind, &*event.name, event.period), (EventKind::Foreign, "miss", 7));
}

#[test]
fn counts_come_back_as_written_unless_their_event_does_not_exist() {
    let location = Location::new(Some(LAST_MODULE), u64::MAX);
    let instructions =
        vec![InstructionCount { location, mode: Mode::User, count: 7, beneath_ignored: 3 }];
    for event in [2, 3] {
        let counts = Counts {
            event,
            instructions: instructions.clone(),
            until: Some(SplitPoint::Mark(2)),
            is_at_sender: true,
        };
        let file = [&header().bytes(), counts.chunk().bytes()].concat();
        let mut reader = Reader::open(Cursor::new(file)).unwrap();
        let [Record::Counts(chunk)] = records(&mut reader)[..] else { panic!("no counts") };
        assert_eq!(reader.counts(chunk).unwrap().ok(), (event == 2).then_some(counts));
    }
}

#[test]
fn paths_and_their_counts_come_back_as_written() {
    let (site, mode) = (Location::new(Some(LAST_MODULE), u64::MAX), Mode::User);
    let step = CallPath::Step { parent: 2, transfer: Transfer::Merged, site, mode };
    let paths = Paths { first: 7, paths: vec![CallPath::Root(WalkEnd::NoRule), step] };
    let count = |path, count| PathCount { context: 1, path, code: 0, count };
    let difference = Difference { frame: site, counted_caller: None, walked_caller: Some(site) };
    let counts = PathCounts {
        event: 1,
        contexts: vec![(None, None), (Some(3), Some(Task::AddressSpace(9)))],
        code: vec![Instructions { start: site, mode, sizes: vec![2, 4] }],
        costs: vec![count(8, u64::MAX), count(0, 1)],
        calls: vec![count(7, 5)],
        agreement: Agreement { same: 4, same_so_far: 2, differences: vec![(difference, 6)] },
        task_detail: TaskDetail::Names,
    };
    let file = [&header().bytes(), paths.chunk().bytes(), counts.chunk().bytes()].concat();
    let mut reader = Reader::open(Cursor::new(file)).unwrap();
    let [Record::Paths(first), Record::PathCounts(second)] = records(&mut reader)[..] else {
        panic!("other records")
    };
    assert_eq!(reader.paths(first).unwrap(), Ok(paths));
    assert_eq!(reader.path_counts(second).unwrap(), Ok(counts));
}

#[test]
fn a_growing_file_gives_each_record_once_it_is_whole() {
    let path = std::env::temp_dir().join(format!("qperf-growing-{}", std::process::id()));
    let mut file = std::fs::File::create(&path).unwrap();
    let mut append = |bytes: &[u8]| std::io::Write::write_all(&mut file, bytes).unwrap();
    append(&header().bytes());
    let mut reader = Reader::open(std::fs::File::open(&path).unwrap()).unwrap();
    std::fs::remove_file(path).unwrap();
    for record in small_records() {
        for byte in chunk_of(&record).bytes() {
            assert_eq!(records(&mut reader), []);
            append(&[*byte]);
        }
        assert_eq!(records(&mut reader), [record]);
    }
}

#[test]
fn other_files_and_later_versions_are_refused() {
    assert!(matches!(read_samples(b""), Err(OpenError::NotARecording)));
    assert!(matches!(read_samples(b"main;work 100\n"), Err(OpenError::NotARecording)));
    assert!(matches!(read_samples(b"QPERFREC\x04\0\0\0"), Err(OpenError::Version(4))));
}
