//! Builds a Perfetto trace. Perfetto requires the slices of a track to nest, so a slice that
//! overlaps another without lying inside it moves to an extra track.

use std::ops::Range;

use prost::Message;

use super::messages::{
    Annotation, BY_RANK, INSTANT, Packet, SLICE_BEGIN, SLICE_END, Trace, TrackDescriptor,
    TrackEvent,
};

/// A track's position in the list of tracks, from 1.
#[derive(Clone, Copy)]
pub struct TrackId(usize);

struct Track {
    name: String,
    parent: Option<TrackId>,
    /// The end times of the track's open slices, the innermost last.
    open: Vec<u64>,
    /// The extra track for slices that do not nest in this track.
    overflow: Option<TrackId>,
}

#[derive(Default)]
pub struct Builder {
    tracks: Vec<Track>,
    bytes: Vec<u8>,
    /// Each event's time, and the position of the encoded event in `bytes`.
    events: Vec<(u64, Range<usize>)>,
}

impl Builder {
    /// Tracks are shown in the order in which they are made.
    pub fn track(&mut self, name: &str, parent: Option<TrackId>) -> TrackId {
        self.tracks.push(Track { name: name.into(), parent, open: Vec::new(), overflow: None });
        TrackId(self.tracks.len())
    }

    pub fn instant(&mut self, track: TrackId, nanos: u64, name: String) {
        self.close_until(track, nanos);
        self.add(nanos, TrackEvent { name: Some(name), ..event(track, INSTANT) });
    }

    /// Adds a slice, with a `count` of instructions for the viewer's details. A track's slices must
    /// come in the order of their starts, each before those that it contains.
    pub fn slice(&mut self, mut id: TrackId, time: Range<u64>, name: String, count: Option<u64>) {
        self.close_until(id, time.start);
        while self.get(id).open.last().is_some_and(|&end| end < time.end) {
            let overflow = self.get(id).overflow.unwrap_or_else(|| {
                let (name, parent) = (self.get(id).name.clone(), self.get(id).parent);
                self.track(&name, parent)
            });
            self.get(id).overflow = Some(overflow);
            id = overflow;
            self.close_until(id, time.start);
        }
        let annotation = count.map(|it| Annotation { uint_value: it, name: "instructions".into() });
        self.add(time.start, TrackEvent { annotation, name: Some(name), ..event(id, SLICE_BEGIN) });
        self.get(id).open.push(time.end);
    }

    pub fn finish(mut self) -> Vec<u8> {
        (1..=self.tracks.len()).for_each(|id| self.close_until(TrackId(id), u64::MAX));
        let mut out = Vec::with_capacity(self.bytes.len());
        for (Track { name, parent, .. }, uuid) in self.tracks.into_iter().zip(1..) {
            let track = TrackDescriptor {
                uuid,
                name,
                parent_uuid: parent.map(|it| it.0 as u64),
                child_ordering: BY_RANK,
                sibling_order_rank: uuid as i32,
            };
            write(Packet { track_descriptor: Some(track), ..Packet::default() }, &mut out);
        }
        // The sort is stable, so events at one time keep their order.
        self.events.sort_by_key(|(nanos, _)| *nanos);
        self.events.into_iter().for_each(|(_, bytes)| out.extend(&self.bytes[bytes]));
        out
    }

    fn get(&mut self, track: TrackId) -> &mut Track {
        &mut self.tracks[track.0 - 1]
    }

    fn close_until(&mut self, track: TrackId, nanos: u64) {
        while let Some(end) = self.get(track).open.pop_if(|end| *end <= nanos) {
            self.add(end, event(track, SLICE_END));
        }
    }

    fn add(&mut self, nanos: u64, event: TrackEvent) {
        let start = self.bytes.len();
        let (timestamp, track_event) = (Some(nanos), Some(event));
        write(Packet { timestamp, track_event, ..Packet::default() }, &mut self.bytes);
        self.events.push((nanos, start..self.bytes.len()));
    }
}

fn event(track: TrackId, kind: i32) -> TrackEvent {
    TrackEvent { kind, track_uuid: track.0 as u64, ..TrackEvent::default() }
}

fn write(packet: Packet, out: &mut Vec<u8>) {
    let trace = Trace { packet: Packet { trusted_packet_sequence_id: 1, ..packet } };
    trace.encode(out).expect("a vector grows as it must");
}
