//! Runs cases side by side. Their builds share a folder, so those still go one after another.

use std::cell::OnceCell;
use std::sync::Mutex;
use std::{panic, thread};

use super::measure::{Measured, Task, inputs};
use crate::cli::terminal::Terminal;
use crate::error::{Error, QemuError};
use crate::record::Recorder;
use crate::store::Stamp;
use crate::supervise::Observer;

type Outcome = Result<Measured, Error>;

/// `take` gets each task's index and outcome, in order.
pub fn measure_all(
    tasks: &[Task],
    jobs: usize,
    terminal: &mut Terminal,
    mut take: impl FnMut(usize, Outcome, &mut Terminal),
) {
    let mut early = match jobs.min(tasks.len()) {
        0 | 1 => Vec::new(),
        threads => side_by_side(tasks, threads, terminal),
    };
    for (index, task) in tasks.iter().enumerate() {
        terminal.print(&format!("{}\n", task.title));
        let outcome = match early.get_mut(index).map(Option::take) {
            Some(Some((outcome, aside))) => {
                terminal.replay(aside);
                outcome
            }
            Some(None) => {
                terminal.note("it runs alone, as another case rewrites its files or keeps its QEMU from starting");
                task.measure(terminal)
            }
            None => task.measure(terminal),
        };
        take(index, outcome, terminal);
    }
}

/// A task that must run alone has no outcome.
fn side_by_side(
    tasks: &[Task],
    threads: usize,
    terminal: &mut Terminal,
) -> Vec<Option<(Outcome, Terminal)>> {
    let jobs = Vec::from_iter(tasks.iter().map(|_| OnceCell::new()));
    let mut last_build = None;
    let prepared = tasks.iter().zip(&jobs).map(|(task, cell)| {
        let is_built = last_build.take() == Some(&task.case.build);
        let job = task.job(is_built, terminal)?;
        last_build = Some(&task.case.build);
        let recorder = Recorder::prepare(cell.get_or_init(|| job))?;
        Ok((inputs(&recorder), recorder))
    });
    let prepared: Vec<Result<_, Error>> = prepared.collect();

    // The launchers go on only after all runs, as their last steps may remove what others need.
    let (mut outcomes, mut waiting) = (Vec::new(), Vec::new());
    for (index, prepared) in prepared.into_iter().enumerate() {
        outcomes.push(match prepared {
            Ok((inputs, recorder)) => {
                waiting.push((index, inputs, recorder));
                None
            }
            Err(error) => Some((Err(error), terminal.aside())),
        });
    }
    let queue = Mutex::new(waiting.iter_mut().filter(|it| it.1.iter().all(Stamp::is_current)));
    terminal.progress(&format!("running {threads} cases at a time"));
    let work = || {
        let next = || queue.lock().expect("taking a task cannot panic").next();
        let run = |(index, inputs, recorder): &mut (usize, Vec<Stamp>, Recorder)| {
            let mut aside = terminal.aside();
            (*index, tasks[*index].run(recorder, inputs.clone(), &mut aside), aside)
        };
        Vec::from_iter(std::iter::from_fn(next).map(run))
    };
    thread::scope(|scope| {
        for worker in Vec::from_iter((0..threads).map(|_| scope.spawn(work))) {
            for (index, outcome, aside) in
                worker.join().unwrap_or_else(|it| panic::resume_unwind(it))
            {
                // Two QEMUs cannot have one port, or write one disk.
                let has_clashed =
                    matches!(outcome, Err(Error::Qemu(QemuError::DidNotStart { .. })));
                outcomes[index] = (!has_clashed).then_some((outcome, aside));
            }
        }
    });
    outcomes
}
