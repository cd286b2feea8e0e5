//! The part of Perfetto's trace format that qperf's traces may use.
//!
//! The names, numbers and types follow the `.proto` files in `protos/perfetto/trace` of Perfetto 51.
//! They share nothing with qperf's writer, so take a new field from those files and not from the writer.

use prost::{Enumeration, Message};

#[derive(Message)]
struct Trace {
    #[prost(message, repeated, tag = "1")]
    packet: Vec<TracePacket>,
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, optional, tag = "10")]
    pub trusted_packet_sequence_id: Option<u32>,
    #[prost(message, optional, tag = "11")]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")]
    pub track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, optional, tag = "1")]
    pub uuid: Option<u64>,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
    #[prost(uint64, optional, tag = "5")]
    pub parent_uuid: Option<u64>,
    #[prost(enumeration = "ChildTracksOrdering", optional, tag = "11")]
    pub child_ordering: Option<i32>,
    #[prost(int32, optional, tag = "12")]
    pub sibling_order_rank: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ChildTracksOrdering {
    Unknown = 0,
    Lexicographic = 1,
    Chronological = 2,
    Explicit = 3,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(enumeration = "Type", optional, tag = "9")]
    pub r#type: Option<i32>,
    #[prost(uint64, optional, tag = "11")]
    pub track_uuid: Option<u64>,
    #[prost(string, optional, tag = "23")]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Type {
    Unspecified = 0,
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
}

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(uint64, optional, tag = "3")]
    pub uint_value: Option<u64>,
    #[prost(string, optional, tag = "10")]
    pub name: Option<String>,
}

/// The packets of a trace, which must have no field and no enum value that is not listed here.
pub fn packets(bytes: &[u8]) -> Vec<TracePacket> {
    let trace = Trace::decode(bytes).unwrap();
    // prost drops a field that it does not know, so the trace would come out shorter.
    assert_eq!(trace.encoded_len(), bytes.len(), "the trace has a field that the schema lacks");
    for packet in &trace.packet {
        let kind = packet.track_event.as_ref().and_then(|event| event.r#type);
        let ordering = packet.track_descriptor.as_ref().and_then(|track| track.child_ordering);
        assert!(kind.is_none_or(|it| Type::try_from(it).is_ok()), "{packet:?}");
        assert!(ordering.is_none_or(|it| ChildTracksOrdering::try_from(it).is_ok()), "{packet:?}");
    }
    trace.packet
}
