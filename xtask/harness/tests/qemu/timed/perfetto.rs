//! `profile.perfetto-trace`, read by Perfetto's schema and without qperf's own code.

use std::collections::BTreeMap;
use std::ops::Range;

use qperf_ci::Target;

use super::perfetto_schema::{Type, packets};
use super::{Table, guest, profile};
use crate::support::{Sandbox, assert_near};

/// A slice or an instant.
#[derive(Debug)]
pub struct Event {
    /// The names of its track and of the track's parents, below the root.
    pub track: String,
    pub name: String,
    pub time: Range<u64>,
    /// The name of the slice around it.
    pub parent: Option<String>,
}

/// Every track must be declared before it is used, time must not go back, and each end must have its
/// beginning.
pub fn events(sandbox: &Sandbox) -> Vec<Event> {
    let (mut tracks, mut events, mut now) =
        (BTreeMap::<u64, (String, Vec<usize>)>::new(), Vec::<Event>::new(), 0);
    for packet in packets(&sandbox.bytes("run/profile.perfetto-trace")) {
        assert_ne!(packet.trusted_packet_sequence_id(), 0);
        if let Some(track) = &packet.track_descriptor {
            let path =
                track.parent_uuid.map(|parent| format!("{}/{}", tracks[&parent].0, track.name()));
            assert!(tracks.insert(track.uuid(), (path.unwrap_or_default(), Vec::new())).is_none());
            continue;
        }
        assert!(packet.timestamp() >= std::mem::replace(&mut now, packet.timestamp()));
        let event = packet.track_event.unwrap();
        let (track, open) = tracks.get_mut(&event.track_uuid()).unwrap();
        if event.r#type() == Type::SliceEnd {
            events[open.pop().unwrap()].time.end = now;
            continue;
        }
        let parent = open.last().map(|&index| events[index].name.clone());
        open.extend((event.r#type() == Type::SliceBegin).then_some(events.len()));
        events.push(Event {
            track: track.clone(),
            name: event.name().into(),
            time: now..now,
            parent,
        });
    }
    assert!(tracks.values().all(|(_, open)| open.is_empty()));
    events
}

fn named<'a>(events: &'a [Event], track: &str, name: &str) -> Vec<&'a Event> {
    events.iter().filter(|it| it.track == track && it.name == name).collect()
}

#[test]
fn the_trace_has_every_kind_of_track_in_guest_time_and_its_slices_nest() {
    let sandbox = guest(Target::Riscv64, "timed_tasks.c", "-DHARTS=1 -DWITH_HALTS");
    let flags = "--deterministic --event trap --trace transfer --trace block --trace work:arg0 --start-at transfer";
    profile(&sandbox, Target::Riscv64, flags);
    let (events, first) = (events(&sandbox), sandbox.bytes("run/profile.perfetto-trace"));
    let [transfers, blocks, works] =
        ["transfer", "block", "work(2000)"].map(|it| named(&events, "/task 2/calls", it));
    assert_eq!([&transfers, &blocks, &works].map(Vec::len), [20; 3]);
    assert!(transfers.iter().all(|it| it.parent.is_none()));
    assert!(blocks.iter().chain(&works).all(|it| it.parent.as_deref() == Some("transfer")));
    assert_eq!(named(&events, "/task 2/calls", "transfer, unfinished").len(), 1);
    let slept = sandbox.json("run/report.json")["metrics"]["slept"].as_f64().unwrap();
    assert_near(
        blocks.iter().map(|it| it.time.end - it.time.start).sum::<u64>() as f64,
        slept,
        slept / 100.0,
        "block",
    );

    let [slices, running] = [("/cpu 0", "task 2"), ("/task 2/running", "cpu 0")]
        .map(|(track, name)| named(&events, track, name));
    assert_eq!([slices.len(), running.len()], [21; 2]);
    assert!(
        slices.iter().zip(&works[..]).skip(1).all(|(slice, next)| slice.time.end < next.time.start)
    );
    assert!(named(&events, "/cpu 0 traps", "timer interrupt").len() >= 22 * 25);

    let [boot, workload] = ["boot", "workload"].map(|it| &named(&events, "/phases", it)[0].time);
    assert_eq!((boot.end, boot.start), (workload.start, 0));
    assert!(workload.start.abs_diff(transfers[0].time.start) < 100);
    let line = events.iter().find(|it| it.track == "/console").unwrap();
    assert!(
        line.name.starts_with("QPERF_METRIC")
            && (transfers[19].time.end..=workload.end).contains(&line.time.start)
    );

    profile(&sandbox, Target::Riscv64, flags);
    assert!(
        first == sandbox.bytes("run/profile.perfetto-trace"),
        "a second run has another timeline"
    );
}

#[test]
fn calls_that_overlap_get_tracks_of_their_own() {
    let sandbox = guest(Target::Riscv64, "timed_tasks.c", "-DHARTS=1 -DHIDDEN");
    profile(&sandbox, Target::Riscv64, "--deterministic --trace hand_over");
    let (events, calls) = (events(&sandbox), Table::read(&sandbox, "run/calls.csv", "run"));
    let lengths = Vec::from_iter(
        events.iter().filter(|it| it.name == "hand_over").map(|it| it.time.end - it.time.start),
    );
    assert_eq!(
        [lengths.len() as u64, lengths.iter().sum()],
        calls.get("hand_over", ["calls", "elapsed_total"])
    );
    assert!(lengths.len() > 40);
}
