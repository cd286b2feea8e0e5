//! Reads a recording's samples as *steps*: in the guest's order, and without what depends on the host.

use std::collections::VecDeque;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::event::EventKind;
use qperf_format::recording::{Mark, Moment, Reader, Record, Sample};

use crate::raw::open_recording;
use crate::support::Error;

/// Enough of a stack to show where a small function was called from.
const FRAMES_KEPT: usize = 3;

/// One sample or mark. Two runs that repeat have equal steps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The step's moment, with a host time of zero.
    pub moment: Moment,
    pub cpu: Option<u32>,
    pub mode: Mode,
    /// A sample's label, or a mark's name.
    pub label: String,
    /// The innermost frames, leaf first. A mark has none.
    pub frames: Vec<Location>,
    /// A hash of the sample's whole stack, its task and its weights.
    pub digest: u64,
}

impl Step {
    fn of_sample(sample: &Sample) -> Self {
        let values: Vec<_> = sample.values.iter().map(|it| (it.event, it.weight)).collect();
        let rest = (&sample.stack, &sample.task, values);
        Self {
            moment: Moment { micros: 0, ..sample.moment },
            cpu: sample.cpu,
            mode: sample.mode,
            label: sample.label.clone(),
            frames: sample.stack.iter().take(FRAMES_KEPT).copied().collect(),
            digest: BuildHasherDefault::<DefaultHasher>::default().hash_one(rest),
        }
    }

    pub fn of_mark(mark: &Mark) -> Self {
        let label = format!("mark {}", mark.name).trim_end().into();
        Self {
            moment: Moment { micros: 0, ..mark.moment },
            cpu: mark.cpu,
            label,
            ..Self::default()
        }
    }
}

/// Iterates over a recording's samples, with one chunk in memory at a time.
pub struct Samples {
    path: PathBuf,
    reader: Reader<File>,
    only_cpu: Option<u32>,
    pending: VecDeque<Step>,
}

impl Samples {
    /// `only_cpu` picks one vCPU, since vCPUs on separate host threads have no common order.
    pub fn open(path: &Path, only_cpu: Option<u32>) -> Result<Self, Error> {
        Ok(Self { path: path.into(), reader: open_recording(path)?, only_cpu, pending: [].into() })
    }

    fn read_next(&mut self) -> std::io::Result<Option<Step>> {
        // Samples of host time fall elsewhere in every run.
        if self.reader.header().settings.events.iter().any(|it| it.kind == EventKind::Wall) {
            return Ok(None);
        }
        while self.pending.is_empty() {
            let chunk = match self.reader.next_record()? {
                None => break,
                Some(Record::Samples(chunk)) => chunk,
                Some(_) => continue,
            };
            // The profile has a warning for each damaged chunk.
            let Ok(mut decoder) = self.reader.samples(chunk)? else { continue };
            while let Ok(Some(sample)) = decoder.next_sample() {
                if self.only_cpu.is_none() || self.only_cpu == sample.cpu {
                    self.pending.push_back(Step::of_sample(sample));
                }
            }
        }
        Ok(self.pending.pop_front())
    }
}

impl Iterator for Samples {
    type Item = Result<Step, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_next().map_err(Error::reading(&self.path)).transpose()
    }
}
