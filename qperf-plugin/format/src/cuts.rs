//! What the plugin is told of the places at which the workload starts and stops.

use crate::bytes::{Decoder, Encoder, Malformed};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cuts {
    /// Console texts at which exact counts are cut.
    pub markers: Vec<String>,
}

impl Cuts {
    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.list(&self.markers, |out, marker| out.bytes(marker));
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self { markers: input.list(Decoder::text)? })
    }
}
