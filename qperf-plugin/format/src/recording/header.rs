//! The start of a recording: its magic number, its version and the run's settings.

use super::chunk::{self, Chunk};
use crate::bytes::{Decoder, Malformed};
use crate::settings::Settings;

pub const MAGIC: &[u8; 8] = b"QPERFREC";
/// The version that this release writes.
pub const VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub settings: Settings,
    /// The version of the plugin API that QEMU offered.
    pub plugin_api: u32,
}

impl Header {
    /// The first bytes of a recording.
    pub fn bytes(&self) -> Vec<u8> {
        let chunk = Chunk::encode(chunk::HEADER, |out| {
            self.settings.encode(out);
            out.unsigned(self.plugin_api);
        });
        [MAGIC, &VERSION.to_le_bytes()[..], chunk.bytes()].concat()
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self { settings: Settings::decode(input)?, plugin_api: input.unsigned()? })
    }
}
