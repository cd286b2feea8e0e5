//! Gives a sampler's samples their tasks. Where a task cannot be told, as in user mode, its samples
//! wait for the next moment at which it can. A switch is such a moment, so none is missed.

use std::collections::BTreeMap;

use qperf_format::recording::{Sample, Task};

/// The most samples that wait, on one vCPU.
const MOST_WAITING: usize = 10_000;

#[derive(Default)]
pub struct Tasks {
    /// Whether switches are watched. Without that, no sample can wait.
    is_watching: bool,
    vcpus: BTreeMap<u32, Vcpu>,
}

#[derive(Default)]
struct Vcpu {
    /// What the guest's hook said last, which goes before all else.
    stated: Option<Task>,
    /// What holds until the next switch.
    resumed: Option<Task>,
    /// What was read last, unless a switch has come since.
    read: Option<Task>,
    waiting: Vec<Sample>,
}

impl Tasks {
    pub fn new(is_watching: bool) -> Self {
        Self { is_watching, vcpus: BTreeMap::new() }
    }

    /// The task that needs no reading.
    pub fn known(&self, cpu: Option<u32>) -> Option<Task> {
        let vcpu = self.vcpus.get(&cpu?)?;
        vcpu.stated.clone().or_else(|| vcpu.resumed.clone())
    }

    pub fn state(&mut self, cpu: u32, task: Task) {
        self.vcpus.entry(cpu).or_default().stated = Some(task);
    }

    /// Whether a switch would change nothing.
    pub fn is_at_rest(&self) -> bool {
        self.vcpus.values().all(|vcpu| vcpu.read.is_none() && vcpu.waiting.is_empty())
    }

    pub fn has_waiting(&self, cpu: u32) -> bool {
        self.vcpus.get(&cpu).is_some_and(|vcpu| !vcpu.waiting.is_empty())
    }

    pub fn has_any_waiting(&self) -> bool {
        self.vcpus.values().any(|vcpu| !vcpu.waiting.is_empty())
    }

    /// Keeps only what the guest's hook has said.
    pub fn forget(&mut self) {
        self.vcpus.values_mut().for_each(|vcpu| (vcpu.read, vcpu.resumed) = (None, None));
    }

    /// Each of the next three gives the samples that now have their task.
    pub fn read(&mut self, cpu: u32, task: &Task) -> Vec<Sample> {
        let vcpu = self.vcpus.entry(cpu).or_default();
        vcpu.read = self.is_watching.then(|| task.clone());
        vcpu.release(Some(task))
    }

    pub fn resume(&mut self, cpu: u32, task: Task) -> Vec<Sample> {
        let vcpu = self.vcpus.entry(cpu).or_default();
        vcpu.resumed = Some(task.clone());
        vcpu.release(Some(&task))
    }

    pub fn leave(&mut self, cpu: u32, task: Option<Task>) -> Vec<Sample> {
        let vcpu = self.vcpus.entry(cpu).or_default();
        (vcpu.read, vcpu.resumed) = (None, None);
        vcpu.release(task.as_ref())
    }

    /// Keeps a sample whose task is not known. Gives those that cannot wait.
    pub fn delay(&mut self, sample: &Sample) -> Vec<Sample> {
        let Some(cpu) = sample.cpu.filter(|_| self.is_watching) else {
            return vec![sample.clone()];
        };
        let vcpu = self.vcpus.entry(cpu).or_default();
        vcpu.waiting.push(sample.clone());
        if vcpu.waiting.len() < MOST_WAITING {
            Vec::new()
        } else {
            vcpu.release(vcpu.read.clone().as_ref())
        }
    }

    pub fn is_watching(&self) -> bool {
        self.is_watching
    }

    /// Gives all samples that wait. `guess` is asked for each vCPU on which nothing was read.
    pub fn give_up(&mut self, mut guess: impl FnMut() -> Option<Task>) -> Vec<Sample> {
        let vcpus = self.vcpus.values_mut().filter(|vcpu| !vcpu.waiting.is_empty());
        vcpus
            .flat_map(|vcpu| vcpu.release(vcpu.read.clone().or_else(&mut guess).as_ref()))
            .collect()
    }
}

impl Vcpu {
    fn release(&mut self, task: Option<&Task>) -> Vec<Sample> {
        for sample in self.waiting.iter_mut().filter(|_| task.is_some()) {
            // A kernel may have a page table of its own, and the sample has the program's.
            sample.task = match (task.cloned(), &sample.task) {
                (Some(Task::Observed { id, name, .. }), &Some(Task::AddressSpace(root))) => {
                    Some(Task::Observed { id, name, address_space: Some(root) })
                }
                (task, _) => task,
            };
        }
        std::mem::take(&mut self.waiting)
    }
}
