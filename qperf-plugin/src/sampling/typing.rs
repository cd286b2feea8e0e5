//! Learns from the host how far it has got with typing the workload.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use qperf_format::cuts::TypingStage;

use crate::qemu::SharedByte;

const MOST_DETAIL_BYTES: usize = 64;

pub struct Typing {
    file: File,
    number: Option<SharedByte>,
}

impl Typing {
    /// There is no such file beside a QEMU that was started by hand, as nothing types into that.
    pub fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        Some(Self { number: SharedByte::of(&file), file })
    }

    /// Whether the host is typing `--setup` commands or the workload's own.
    pub fn is_under_way(&self) -> bool {
        self.number() == TypingStage::BEGUN
    }

    pub fn is_entered(&self) -> bool {
        self.number() == TypingStage::ENTERED
    }

    pub fn stage(&self) -> TypingStage {
        let (number, mut details) = (self.number(), [0; MOST_DETAIL_BYTES]);
        let length = if number == 0 { 0 } else { self.file.read_at(&mut details, 1).unwrap_or(0) };
        TypingStage::decode(number, &details[..length]).unwrap_or(TypingStage::NotBegun)
    }

    fn number(&self) -> u8 {
        self.number.as_ref().map_or_else(
            || {
                let mut number = [0];
                self.file.read_exact_at(&mut number, 0).map_or(0, |()| number[0])
            },
            SharedByte::get,
        )
    }
}
