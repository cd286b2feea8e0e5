//! Interprets `task_switch`, the *hook* that a guest calls to name its running task. A kernel may
//! call it before or after it switches. So the hook only names tasks, unless no switch goes with it.

use std::collections::BTreeMap;

use qperf_format::recording::Task;

use super::hit::Hit;

/// If the hook names this many tasks in a row and no switch is seen, the kernel switches in some
/// other way, and the hook becomes the switch.
const UNEXPLAINED_CHANGES: u32 = 3;

#[derive(Default)]
pub struct SwitchHook {
    pub is_the_switch: bool,
    /// What the hook said last on each vCPU.
    statements: BTreeMap<u32, Statement>,
}

#[derive(Default)]
struct Statement {
    task: Option<Task>,
    /// The last change of task since a switch: the vCPU's instruction count then, and the old task.
    change: Option<(u64, Option<Task>)>,
    changes: u32,
}

impl SwitchHook {
    pub fn was_called(&self) -> bool {
        !self.statements.is_empty()
    }

    /// Called at the hook. Returns the task that the hook has named.
    pub fn follow(&mut self, hit: &Hit) -> Option<Task> {
        let statement = self.statements.entry(hit.stamp.cpu).or_default();
        let task = hit.known_task();
        if statement.task != task {
            let old = std::mem::replace(&mut statement.task, task.clone());
            statement.change = Some((hit.stamp.instructions, old));
            statement.changes += 1;
            self.is_the_switch |= statement.changes >= UNEXPLAINED_CHANGES;
        }
        task
    }

    /// Called at a switch that ends a time slice, which began at the vCPU's instruction count
    /// `since`. A hook that ran nearer to the slice's end than to its start named the next task. In
    /// that case this returns the slice's own task.
    pub fn own_task(&mut self, hit: &Hit, since: u64) -> Option<Option<Task>> {
        let statement = self.statements.get_mut(&hit.stamp.cpu)?;
        statement.changes = 0;
        let (at, before) = statement.change.take()?;
        (at.saturating_sub(since) > hit.stamp.instructions.saturating_sub(at)).then_some(before)
    }
}
