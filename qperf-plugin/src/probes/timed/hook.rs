//! What the guest's task-switch hook says. A kernel may call it before it switches or after, so where
//! a function shows the switch itself, the hook only names tasks.

use std::collections::BTreeMap;

use qperf_format::recording::Task;

use super::here::Here;

/// So many tasks in a row, with no call of a function that switches, show that none does.
const UNEXPLAINED_CHANGES: u32 = 3;

#[derive(Default)]
pub struct Hook {
    is_the_switch: bool,
    /// By vCPU.
    statements: BTreeMap<u32, Statement>,
}

#[derive(Default)]
struct Statement {
    task: Option<Task>,
    /// The vCPU's instructions at the last change since a switch, and the task before that.
    change: Option<(u64, Option<Task>)>,
    changes: u32,
}

impl Hook {
    pub fn new(has_switch_function: bool) -> Self {
        Self { is_the_switch: !has_switch_function, ..Self::default() }
    }

    pub fn is_the_switch(&self) -> bool {
        self.is_the_switch
    }

    /// Called at the hook. Gives the task that it has stated.
    pub fn follow(&mut self, here: &Here) -> Option<Task> {
        let (statement, task) = (
            self.statements.entry(here.stamp.cpu).or_default(),
            here.sampler.known_task(here.stamp.cpu),
        );
        if statement.task != task {
            statement.change = Some((
                here.stamp.instructions,
                std::mem::replace(&mut statement.task, task.clone()),
            ));
            statement.changes += 1;
            self.is_the_switch |= statement.changes >= UNEXPLAINED_CHANGES;
        }
        task
    }

    /// Called at a switch that ends a turn which began at these instructions of the vCPU. If the hook
    /// was nearer to this end, it spoke of the next task, and this gives the turn's own.
    pub fn own_task(&mut self, here: &Here, since: u64) -> Option<Option<Task>> {
        let statement = self.statements.get_mut(&here.stamp.cpu)?;
        statement.changes = 0;
        let (at, before) = statement.change.take()?;
        (at.saturating_sub(since) > here.stamp.instructions.saturating_sub(at)).then_some(before)
    }
}
