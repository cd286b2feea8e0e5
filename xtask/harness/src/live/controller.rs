//! Answers `start`, `stop` and `status`, in the process that runs the guest.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use qperf_analyzer::internal::run::{Ending, RECORDING_FILE, Run, RunEnd, WindowSpec};
use qperf_analyzer::{Options, Profile};
use qperf_format::recording::{Reader, Record};

use super::channel::{Caller, Listener, Reply, Request};
use super::cut;
use crate::error::Error;
use crate::job::secrets::Masker;
use crate::record::{Recorded, Recorder};
use crate::store::{Destination, SWITCH_FILE, Store};

/// The plugin sees a change of the switch within this time.
const SWITCH_TIME: Duration = Duration::from_millis(60);
/// After this, a run is cut without the plugin's word that it has written every sample.
const CONFIRMATION_TIME: Duration = Duration::from_secs(10);

/// The time from a start until its stop is confirmed.
struct Interval {
    began: Instant,
    /// Where it starts in the session's recording.
    offset: u64,
    duration: Option<Duration>,
    stopped: Option<Instant>,
    /// The callers who wait for the run.
    callers: Vec<Caller>,
}

impl Interval {
    fn new(offset: u64, duration: Option<Duration>) -> Self {
        Self { began: Instant::now(), offset, duration, stopped: None, callers: Vec::new() }
    }

    fn seconds(&self) -> f64 {
        (self.stopped.unwrap_or_else(Instant::now) - self.began).as_secs_f64()
    }
}

pub struct Controller {
    listener: Listener,
    session: PathBuf,
    guest: String,
    masker: Arc<Masker>,
    options: Options,
    /// Where the first run goes. The others are numbered.
    destination: Destination,
    recording: Option<Reader<File>>,
    interval: Option<Interval>,
    /// Reports are written on the side, so that the console stays alive.
    writers: Vec<JoinHandle<Result<PathBuf, Error>>>,
}

/// What a session leaves.
pub struct Harvest {
    pub stopped_runs: Vec<Result<PathBuf, Error>>,
    /// The run that the guest's end closed.
    pub last: Option<(Recorded, Profile)>,
}

impl Controller {
    pub fn new(
        recorder: &Recorder,
        paused: bool,
        options: Options,
        destination: Destination,
    ) -> Result<Self, Error> {
        Ok(Self {
            listener: Listener::open()?,
            session: Store::default().named(&format!("live-{}", std::process::id())),
            interval: (!paused).then(|| Interval::new(0, None)),
            recording: None,
            writers: Vec::new(),
            guest: recorder.guest_name(),
            masker: recorder.masker.clone(),
            options,
            destination,
        })
    }

    /// The run folder to record the whole session into.
    pub fn session(&self) -> PathBuf {
        self.session.clone()
    }

    pub fn is_sampling(&self) -> bool {
        self.interval.is_some()
    }

    /// `nudge` makes the plugin look at its switch, to begin or end a rest.
    pub fn poll(&mut self, nudge: &mut dyn FnMut()) -> Result<(), Error> {
        let confirmation = self.read_to_summary();
        if let Some(Interval { began, duration, stopped, .. }) = self.interval {
            match stopped {
                Some(stopped) if confirmation || stopped.elapsed() > CONFIRMATION_TIME => {
                    self.write_run();
                    nudge();
                }
                None if duration.is_some_and(|limit| began.elapsed() >= limit) => self.stop()?,
                _ => {}
            }
        }
        // A request can wait for the moment that a stop takes.
        let is_stopping = self.interval.as_ref().is_some_and(|it| it.stopped.is_some());
        match (!is_stopping).then(|| self.listener.next_request()).flatten() {
            Some((request, caller)) => self.serve(request, caller, nudge),
            None => Ok(()),
        }
    }

    /// Stops sampling if it is on, and says whether that needs more calls.
    pub fn wind_down(&mut self) -> Result<bool, Error> {
        match &mut self.interval {
            // With no recording, no QEMU has come to confirm anything.
            Some(_) if self.recording.is_none() => self.interval = None,
            Some(interval) => interval.duration = Some(Duration::ZERO),
            None => return Ok(false),
        }
        self.poll(&mut || ()).map(|()| true)
    }

    /// Takes the session once its guest has ended, and removes its folder.
    pub fn finish(mut self, session: Recorded) -> Result<Harvest, Error> {
        let stopped_runs = (self.writers.drain(..))
            .map(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect();
        let Recorded { folder, mut run, last_lines } = session;
        let last = self.interval.take().map(|interval| {
            if interval.offset > 0 {
                (run.window, run.end.seconds) = (WindowSpec::default(), interval.seconds());
            }
            let target = Store::default().folder_for(&self.destination)?;
            let mut recorded = cut::cut(run, interval.offset..u64::MAX, target, &self.masker)?;
            recorded.last_lines = last_lines;
            let profile = recorded.report(&self.options)?;
            let reply = cut::describe(recorded.folder.path(), &profile);
            interval.callers.into_iter().for_each(|caller| caller.reply(&reply));
            Ok::<_, Error>((recorded, profile))
        });
        // After a failure the session's folder stays, as it is the only copy of the samples.
        let last = last.transpose()?;
        folder.discard()?;
        Ok(Harvest { stopped_runs, last })
    }

    fn serve(
        &mut self,
        request: Request,
        caller: Caller,
        nudge: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        let refusal = match (request, &mut self.interval) {
            (Request::Status, interval) => {
                let sampling_for = interval.as_ref().map(|interval| interval.began.elapsed());
                let (guest, runs) = (self.guest.clone(), self.writers.len());
                caller.reply(&Reply::Status { guest, sampling_for, runs });
                return Ok(());
            }
            (Request::Start { duration }, None) => return self.start(duration, caller, nudge),
            (Request::Stop, Some(interval)) => {
                interval.callers.push(caller);
                return self.stop();
            }
            (Request::Start { .. }, Some(interval)) => format!(
                "sampling is already on, since {:.1} s ago; end it with `stop` first",
                interval.seconds()
            ),
            (Request::Stop, None) => {
                "sampling is off, so there is nothing to stop; `start` it first".into()
            }
        };
        caller.reply(&Reply::Refused(refusal));
        Ok(())
    }

    fn start(
        &mut self,
        duration: Option<Duration>,
        caller: Caller,
        nudge: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        let mut interval = Interval::new(self.flip()?.max(1), duration);
        // Whatever the caller does next is sampled.
        nudge();
        thread::sleep(SWITCH_TIME);
        match duration {
            Some(_) => interval.callers.push(caller),
            None => caller.reply(&Reply::Started),
        }
        self.interval = Some(interval);
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Error> {
        self.flip()?;
        if let Some(interval) = &mut self.interval {
            interval.stopped = Some(Instant::now());
        }
        Ok(())
    }

    /// Turns sampling on or off, and gives the recording's length just before.
    fn flip(&mut self) -> Result<u64, Error> {
        while self.read_to_summary() {}
        let path = self.session.join(SWITCH_FILE);
        let flipped =
            File::options().append(true).open(&path).and_then(|mut it| it.write_all(b"."));
        flipped.map(|()| self.position()).map_err(Error::file("write", &path))
    }

    fn write_run(&mut self) {
        let Some(interval) = self.interval.take() else { return };
        let (session, options) = (self.session.clone(), self.options.clone());
        let (bytes, seconds) = (interval.offset..self.position(), interval.seconds());
        let target = Store::default().folder_for(&std::mem::take(&mut self.destination));
        let masker = self.masker.clone();
        let write = move || {
            let description = format!("sampling was stopped after {seconds:.1} s");
            let end = RunEnd { reason: Ending::Stopped, description, seconds, ..RunEnd::default() };
            let run = Run { window: WindowSpec::default(), end, ..Run::open(&session)? };
            let mut recorded = cut::cut(run, bytes, target?, &masker)?;
            let profile = recorded.report(&options)?;
            Ok((cut::describe(&recorded.run.folder, &profile), recorded.run.folder))
        };
        self.writers.push(thread::spawn(move || {
            let (reply, result): (_, Result<_, Error>) = match write() {
                Ok((reply, folder)) => (reply, Ok(folder)),
                Err::<_, Error>(error) => (Reply::Refused(error.to_string()), Err(error)),
            };
            interval.callers.into_iter().for_each(|caller| caller.reply(&reply));
            result
        }));
    }

    fn position(&self) -> u64 {
        self.recording.as_ref().map_or(0, Reader::position)
    }

    /// Whether a summary came before the end of what is written so far.
    fn read_to_summary(&mut self) -> bool {
        // Until QEMU has loaded the plugin, there is no recording.
        if self.recording.is_none() {
            let file = File::open(self.session.join(RECORDING_FILE));
            self.recording = file.ok().and_then(|file| Reader::open(file).ok());
        }
        let Some(reader) = &mut self.recording else { return false };
        while let Ok(Some(record)) = reader.next_record() {
            if matches!(record, Record::Summary(_)) {
                return true;
            }
        }
        false
    }
}
