//! Tells whether a file has been written, without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// File times come from a coarser clock than ours.
const CLOCK_LAG: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    /// A link that is pointed elsewhere changes this.
    inode: u64,
    length: u64,
    /// Unlike the time of modification, `cp -p` cannot set this back.
    changed: Duration,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        Some(Self { inode: file.ino(), length: file.len(), changed })
    }

    pub fn is_since(&self, time: SystemTime) -> bool {
        UNIX_EPOCH + self.changed + CLOCK_LAG >= time
    }
}
