//! Finds the guest task (process or thread) of each sample, and buffers samples for the recording.
//! Where the kernel's current task cannot be read, as in user mode, the sample waits until a later
//! sample finds the task, or at the latest until the next context switch.

use std::collections::BTreeMap;
use std::{mem, slice};

use qperf_format::recording::{Sample, SampleEncoder, Task};

use super::output::{CHUNK_BYTES, Output};

/// The most samples that wait on one vCPU.
const MOST_WAITING: usize = 10_000;

pub struct Tasks {
    /// Whether a probe reports task switches. If not, no sample waits.
    pub(super) sees_switches: bool,
    vcpus: BTreeMap<u32, VcpuTask>,
    pub(super) buffer: SampleBuffer,
}

/// What is known of the task on one vCPU, the most reliable source first.
#[derive(Default)]
struct VcpuTask {
    /// The task that the guest last named by calling `task_switch` of `guest-hooks`.
    stated: Option<Task>,
    /// The task that the last switch returned to.
    resumed: Option<Task>,
    /// The task of the last sample that had one, unless a switch has come since.
    observed: Option<Task>,
    waiting: Vec<Sample>,
}

impl Tasks {
    pub(super) fn new(output: &'static Output, sees_switches: bool) -> Self {
        let buffer = SampleBuffer { output, encoder: SampleEncoder::default() };
        Self { sees_switches, vcpus: BTreeMap::new(), buffer }
    }

    /// The running task, if the guest has stated it or a switch has returned to it.
    pub fn known(&self, cpu: Option<u32>) -> Option<Task> {
        let vcpu = self.vcpus.get(&cpu?)?;
        vcpu.stated.clone().or_else(|| vcpu.resumed.clone())
    }

    /// Whether the next context switch must be reported, to release samples or to reset a task.
    pub fn need_switches(&self) -> bool {
        self.vcpus.values().any(|vcpu| vcpu.observed.is_some() || !vcpu.waiting.is_empty())
    }

    pub fn has_waiting(&self, cpu: u32) -> bool {
        self.vcpus.get(&cpu).is_some_and(|vcpu| !vcpu.waiting.is_empty())
    }

    pub fn has_any_waiting(&self) -> bool {
        self.vcpus.values().any(|vcpu| !vcpu.waiting.is_empty())
    }

    /// Forgets the running tasks, except stated ones. Called when switches may have gone unseen.
    pub fn forget(&mut self) {
        self.vcpus.values_mut().for_each(|vcpu| (vcpu.observed, vcpu.resumed) = (None, None));
    }

    /// Stores the running task, as the guest has named it through `task_switch`.
    pub fn set_stated(&mut self, cpu: u32, task: Task) {
        self.vcpus.entry(cpu).or_default().stated = Some(task);
    }

    /// Called when a sample has found the running task.
    pub(super) fn observe(&mut self, cpu: u32, task: &Task) {
        let vcpu = self.vcpus.entry(cpu).or_default();
        vcpu.observed = self.sees_switches.then(|| task.clone());
        self.buffer.write(&vcpu.release(Some(task)));
    }

    /// Called when a switch returns to this task.
    pub fn resume(&mut self, cpu: u32, task: Task) {
        let vcpu = self.vcpus.entry(cpu).or_default();
        self.buffer.write(&vcpu.release(Some(&task)));
        vcpu.resumed = Some(task);
    }

    /// Called when this task is about to be switched out.
    pub fn leave(&mut self, cpu: u32, task: Option<Task>) {
        let vcpu = self.vcpus.entry(cpu).or_default();
        (vcpu.observed, vcpu.resumed) = (None, None);
        self.buffer.write(&vcpu.release(task.as_ref()));
    }

    /// Buffers the sample, or lets it wait for its task.
    pub(super) fn store(&mut self, sample: &Sample, is_task_known: bool) {
        let (Some(cpu), false) = (sample.cpu, is_task_known) else {
            return self.buffer.write(slice::from_ref(sample));
        };
        let vcpu = self.vcpus.entry(cpu).or_default();
        vcpu.waiting.push(sample.clone());
        if vcpu.waiting.len() >= MOST_WAITING {
            self.buffer.write(&vcpu.release(vcpu.observed.clone().as_ref()));
        }
    }

    /// Buffers all samples that wait. `guess` is asked for each vCPU on which no task was observed.
    pub(super) fn release_all(&mut self, mut guess: impl FnMut(u32) -> Option<Task>) {
        for (&cpu, vcpu) in self.vcpus.iter_mut().filter(|(_, vcpu)| !vcpu.waiting.is_empty()) {
            self.buffer.write(&vcpu.release(vcpu.observed.clone().or_else(|| guess(cpu)).as_ref()));
        }
    }
}

impl VcpuTask {
    /// Takes the samples that wait, and gives them this task if there is one.
    fn release(&mut self, task: Option<&Task>) -> Vec<Sample> {
        for sample in &mut self.waiting {
            // The task may have been read while the kernel's own page tables were active. So the
            // sample keeps its own address space, which is that of the user program.
            sample.task = match (task.cloned(), sample.task.take()) {
                (Some(Task::Observed { id, name, .. }), Some(Task::AddressSpace(root))) => {
                    Some(Task::Observed { id, name, address_space: Some(root) })
                }
                (task, own) => task.or(own),
            };
        }
        mem::take(&mut self.waiting)
    }
}

pub(super) struct SampleBuffer {
    output: &'static Output,
    encoder: SampleEncoder,
}

impl SampleBuffer {
    fn write(&mut self, samples: &[Sample]) {
        samples.iter().for_each(|sample| self.encoder.push(sample));
        if self.encoder.byte_count() >= CHUNK_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.output.drain(self.encoder.take());
    }
}
