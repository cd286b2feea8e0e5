//! The start of a recording: its magic number, its version and the run's settings.

use super::chunk::{self, Chunk};
use crate::settings::Settings;
use crate::wire::{Wire, wire_struct};

pub const MAGIC: &[u8; 8] = b"QPERFREC";
/// The version that this release writes.
pub const VERSION: u32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub settings: Settings,
    /// The version of the plugin API that QEMU offered.
    pub plugin_api: u32,
}

impl Header {
    /// The first bytes of a recording.
    pub fn bytes(&self) -> Vec<u8> {
        let chunk = Chunk::new(chunk::HEADER, &self.to_bytes());
        [MAGIC, &VERSION.to_le_bytes()[..], chunk.bytes()].concat()
    }
}

wire_struct! { Header { settings, plugin_api } }
