//! Numbers the contexts that are counted apart. A context is a task on a vCPU.

use std::collections::HashSet;

use qperf_format::recording::{Task, TaskDetail};

use crate::hash::QuickMap;

/// Each task needs counters of its own, which take time to make. So past this many tasks, new ones
/// are told apart by their names alone, and past twice as many not at all.
const MOST_TASKS: usize = 256;

pub type ContextId = u32;

/// What tells a program's addresses from those of others: the root of its page table, and its task, since
/// a later program may get the same root. The kernel's addresses have `None`.
pub type Space = Option<(u64, Option<u64>)>;

#[derive(Default)]
pub struct Contexts {
    /// The number of each vCPU that has run, in the order in which they first did. Where vCPUs share
    /// a thread, the number may be learned only after the vCPU has run for a while.
    pub cpus: Vec<Option<u32>>,
    pub detail: TaskDetail,
    all: Vec<(usize, Option<Task>)>,
    tasks: HashSet<Option<Task>>,
    ids: QuickMap<(usize, Option<Task>), ContextId>,
}

impl Contexts {
    /// The context of a task on the vCPU with this index in `cpus`.
    pub fn find(&mut self, vcpu: usize, task: Option<Task>) -> ContextId {
        let mut key = (vcpu, task);
        if self.tasks.len() >= MOST_TASKS && !self.tasks.contains(&key.1) {
            let name = match &key.1 {
                Some(Task::Stated { name, .. } | Task::Observed { name, .. }) => name.clone(),
                _ => String::new(),
            };
            let has_name = !name.is_empty();
            key.1 = Some(Task::Observed { id: None, name, address_space: None });
            let keeps_name =
                has_name && (self.tasks.len() < 2 * MOST_TASKS || self.tasks.contains(&key.1));
            key.1.take_if(|_| !keeps_name);
            self.detail =
                self.detail.max(if keeps_name { TaskDetail::Names } else { TaskDetail::Partial });
        }
        *self.ids.entry(key).or_insert_with_key(|key| {
            self.tasks.insert(key.1.clone());
            self.all.push(key.clone());
            self.all.len() as ContextId - 1
        })
    }

    /// A context's vCPU and task.
    pub fn get(&self, id: ContextId) -> (Option<u32>, Option<Task>) {
        let (vcpu, task) = &self.all[id as usize];
        (self.cpus[*vcpu], task.clone())
    }
}
