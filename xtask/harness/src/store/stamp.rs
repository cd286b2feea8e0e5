//! Tells whether a file has been written, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// How far a file's time may lag behind `SystemTime::now`, since it comes from a coarser clock.
const CLOCK_LAG: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    /// The inode changes when a symbolic link is pointed at another file.
    inode: u64,
    length: u64,
    /// The inode's change time, which `cp -p` cannot set back as it does the time of modification.
    changed: Duration,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        Some(Self { inode: file.ino(), length: file.len(), changed })
    }

    /// Whether the file was written at or after `time`.
    pub fn is_since(&self, time: SystemTime) -> bool {
        UNIX_EPOCH + self.changed + CLOCK_LAG >= time
    }
}
