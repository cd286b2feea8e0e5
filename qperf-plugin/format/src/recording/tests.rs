use std::io::Cursor;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::arch::RISCV64;
use crate::settings::{self, Callchain, Module, Settings, Watch};

fn header() -> Header {
    let module = Module { name: "k".into(), identity: "id".into(), fixed_offset: Some(u64::MAX) };
    let settings = Settings {
        arch: &RISCV64,
        event: settings::Event::Call { name: "f".into(), entries: vec![(0, 8)], weight: Some(1) },
        period: 1000,
        callchain: Callchain::FramePointer,
        max_depth: 9,
        exact: true,
        modules: vec![module],
        watches: vec![Watch { name: "f".into(), module: 0, address: 8, once: true }],
        markers: vec!["GO".into()],
    };
    Header { settings, plugin_api: 4 }
}

fn any_sample() -> impl Strategy<Value = Sample> {
    let address = prop_oneof![0..3_u64, any::<u64>()];
    let location = (any::<Option<u8>>(), address)
        .prop_map(|(module, address)| Location { module: module.filter(|m| m % 2 == 1), address });
    let moment = (any::<u64>(), 0..3_u64, 0..3_u64).prop_map(|(micros, console, marks)| Moment {
        micros,
        console,
        marks,
    });
    let (mode, end) = (select(&Mode::ALL), select(&WalkEnd::ALL));
    let task = prop_oneof![
        any::<Option<u64>>().prop_map(|root| root.map(Task::AddressSpace)),
        (0..2_u64, "[aé]?").prop_map(|(id, name)| Some(Task::Stated { id, name })),
    ];
    let context = (any::<Option<u32>>(), mode, task, any::<Option<u64>>(), "[aé]?");
    (moment, context, end, any::<u32>(), vec(location, 1..5)).prop_map(
        |(moment, (cpu, mode, task, weight, note), end, cost_nanos, stack)| Sample {
            moment,
            cpu,
            mode,
            task,
            weight,
            note,
            end,
            cost_nanos,
            stack,
        },
    )
}

fn recording(chunks: &[Vec<Sample>]) -> Vec<u8> {
    let mut file = file_header(&header());
    let mut encoder = SampleEncoder::default();
    for samples in chunks {
        samples.iter().for_each(|sample| encoder.push(sample));
        file.extend(encoder.take().unwrap().0.bytes());
    }
    file
}

fn read_samples(file: &[u8]) -> Result<Vec<Sample>, OpenError> {
    let mut reader = Reader::open(Cursor::new(file))?;
    assert_eq!(*reader.header(), header());
    let mut samples = Vec::new();
    while let Some(record) = reader.next_record()? {
        if let Record::Samples(mut decoder) = record {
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
    fn a_cut_file_keeps_its_whole_chunks(chunks in vec(vec(any_sample(), 1..9), 2), cut in 1..9_usize) {
        let file = recording(&chunks);
        prop_assert_eq!(&read_samples(&file[..file.len() - cut]).unwrap(), &chunks[0]);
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
    fn any_payload_decodes_or_is_refused(payload in vec(any::<u8>(), 0..64)) {
        let mut decoder = SampleDecoder::new(&payload);
        while let Ok(Some(sample)) = decoder.next_sample() {
            prop_assert!(!sample.stack.is_empty());
        }
        if let Ok(event) = Event::decode(&payload) {
            prop_assert_eq!(Event::decode(&event.chunk().bytes()[9..]), Ok(event));
        }
    }
}

#[test]
fn events_come_back_as_written() {
    let moment = Moment { micros: 1, console: 2, marks: 3 };
    let location = Location { module: Some(1), address: u64::MAX };
    let events = [
        Event::Mark(Mark {
            kind: MarkKind::Named,
            name: "é".into(),
            moment,
            cpu: None,
            instructions: 4,
        }),
        Event::Placement(Placement { module: 1, offset: 1 << 63 }),
        Event::Counts(Counts {
            instructions: vec![InstructionCount { location, mode: Mode::User, count: 7 }],
            until: Some(Cut::Mark(2)),
        }),
        Event::Summary(Summary {
            micros: 1,
            instructions: 2,
            dropped_samples: 3,
            dropped_marks: 4,
            faults: 5,
            cpu_micros: 6,
            peak_memory_bytes: 7,
        }),
    ];
    let mut file = file_header(&header());
    file.extend(
        [1, 8].map(|total| Counter { name: "n".into(), total }.chunk().bytes().to_vec()).concat(),
    );
    events.iter().for_each(|event| file.extend(event.chunk().bytes()));
    let mut reader = Reader::open(Cursor::new(file)).unwrap();
    for written in events {
        assert!(matches!(reader.next_record(), Ok(Some(Record::Event(read))) if read == written));
    }
    assert_eq!(reader.counters()["n"], 8);
}

#[test]
fn other_files_and_later_versions_are_refused() {
    assert!(matches!(read_samples(b""), Err(OpenError::NotARecording)));
    assert!(matches!(read_samples(b"main;work 100\n"), Err(OpenError::NotARecording)));
    assert!(matches!(read_samples(b"QPERFREC\x63\0\0\0"), Err(OpenError::Version(99))));
}
