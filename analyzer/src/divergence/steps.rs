//! A *step* is a sample or a mark, without anything that depends on the host. A *mark* records that
//! the guest reached a qperf hook, or the function of `--start-at` or `--stop-at`.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::{io, iter};

use itertools::Itertools;
use qperf_format::address::Location;
use qperf_format::arch::Mode;
use qperf_format::event::EventKind;
use qperf_format::recording::{Mark, Moment, Reader, Record, Sample};

use crate::raw::open_recording;
use crate::support::Error;

/// How many frames of a stack are kept, to show where a small function was called from.
const FRAMES_KEPT: usize = 3;

/// Two runs that repeat have equal steps.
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
        let moment = Moment { micros: 0, ..mark.moment };
        Self { moment, cpu: mark.cpu, label, ..Self::default() }
    }
}

/// The steps of a recording's samples, read one chunk at a time. `only_cpu` picks one vCPU, since
/// vCPUs on separate host threads have no common order.
pub fn sample_steps(
    path: PathBuf,
    only_cpu: Option<u32>,
) -> Result<impl Iterator<Item = Result<Step, Error>>, Error> {
    let mut reader = open_recording(&path)?;
    let next = move || next_chunk(&mut reader, only_cpu).map_err(Error::reading(&path)).transpose();
    Ok(iter::from_fn(next).flatten_ok())
}

fn next_chunk(reader: &mut Reader<File>, only_cpu: Option<u32>) -> io::Result<Option<Vec<Step>>> {
    // Samples of host time fall elsewhere in every run, so they cannot be compared.
    if reader.header().settings.events.iter().any(|it| it.kind == EventKind::Wall) {
        return Ok(None);
    }
    while let Some(record) = reader.next_record()? {
        let Record::Samples(chunk) = record else { continue };
        // A damaged chunk is skipped silently, as the profile already warns of it.
        let Ok(mut decoder) = reader.samples(chunk)? else { continue };
        let mut steps = Vec::new();
        while let Ok(Some(sample)) = decoder.next_sample() {
            if only_cpu.is_none() || only_cpu == sample.cpu {
                steps.push(Step::of_sample(sample));
            }
        }
        return Ok(Some(steps));
    }
    Ok(None)
}
