//! Answers `start`, `stop` and `status`, in the process that runs the guest. The guest's whole life is
//! recorded as one *session*, and each start and stop extracts a run from that.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use qperf_analyzer::internal::run::{Ending, RECORDING_FILE, Run, RunEnd, WindowSpec};
use qperf_analyzer::{Options, Profile};

use super::channel::{Caller, Listener, Reply, Request};
use super::extract::{describe, extract};
use crate::error::Error;
use crate::job::secrets::Masker;
use crate::qemu::Link;
use crate::record::{Recorded, Recorder};
use crate::store::{Destination, Store};

/// How long the plugin gets to confirm a pause or a resume. After that, it is assumed to have done so.
const CONFIRMATION_TIME: Duration = Duration::from_secs(10);

/// The time from a start until its stop is confirmed.
struct Interval {
    began: Instant,
    /// The length of the session's recording at the start. Zero means that sampling began at reset.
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
    /// The run folder that the whole session is recorded into.
    pub session: PathBuf,
    guest: String,
    masker: Arc<Masker>,
    options: Options,
    /// Where the first run goes. Later runs get numbered folders.
    destination: Destination,
    /// When the plugin was told to pause or resume. This is `None` once the plugin has done so.
    switching_since: Option<Instant>,
    interval: Option<Interval>,
    /// Each run's reports are written on a thread of their own, so that the console stays responsive.
    writers: Vec<JoinHandle<Result<PathBuf, Error>>>,
}

/// The runs of a session that has ended.
pub struct SessionRuns {
    pub stopped_runs: Vec<Result<PathBuf, Error>>,
    /// The run that was still being sampled when the guest ended.
    pub last: Option<(Recorded, Profile)>,
}

impl Controller {
    pub fn new(recorder: &Recorder, destination: Destination) -> Result<Self, Error> {
        Ok(Self {
            listener: Listener::open()?,
            session: Store::default().named(&format!("live-{}", std::process::id())),
            interval: (!recorder.job.live.paused).then(|| Interval::new(0, None)),
            switching_since: None,
            writers: Vec::new(),
            guest: recorder.guest_name(),
            masker: recorder.masker.clone(),
            options: recorder.job.options.clone(),
            destination,
        })
    }

    pub fn is_sampling(&self) -> bool {
        self.interval.is_some()
    }

    /// Takes the next step: completes a start or a stop, ends a timed run, or handles a new request.
    pub fn poll(&mut self, link: &mut Link) {
        if let Some(since) = self.switching_since {
            // New requests wait until the plugin has confirmed the start or the stop.
            if link.is_switching && since.elapsed() < CONFIRMATION_TIME {
                return;
            }
            self.switching_since = None;
            match &mut self.interval {
                Some(Interval { stopped: None, duration: None, callers, .. }) => {
                    callers.drain(..).for_each(|caller| caller.reply(&Reply::Started));
                }
                Some(Interval { stopped: None, began, .. }) => *began = Instant::now(),
                _ => self.write_run(),
            }
        }
        if let Some(Interval { began, duration: Some(duration), .. }) = self.interval
            && began.elapsed() >= duration
        {
            self.set_paused(true, link);
        } else if let Some((request, caller)) = self.listener.next_request() {
            self.handle(request, caller, link);
        }
    }

    /// Stops sampling if it is on. The caller must call this again until it returns false.
    pub fn wind_down(&mut self, link: &mut Link) -> bool {
        // Without a recording, no QEMU has loaded the plugin, and there is no run to write.
        if self.recording_length() == 0 {
            self.interval = None;
        }
        let Some(interval) = &mut self.interval else { return false };
        interval.duration = Some(Duration::ZERO);
        link.poll();
        self.poll(link);
        true
    }

    /// Completes every run of a session whose guest has ended, and removes the session's folder.
    pub fn finish(mut self, session: Recorded) -> Result<SessionRuns, Error> {
        let stopped_runs = (self.writers.drain(..))
            .map(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect();
        let Recorded { folder, mut run, last_lines } = session;
        let mut last = None;
        if let Some(interval) = self.interval {
            if interval.offset > 0 {
                (run.window, run.end.seconds) = (WindowSpec::default(), interval.seconds());
            }
            let target = Store::default().folder_for(&self.destination)?;
            let mut recorded = extract(run, interval.offset..u64::MAX, target, &self.masker)?;
            recorded.last_lines = last_lines;
            let profile = recorded.report(&self.options)?;
            let reply = describe(recorded.folder.path(), &profile);
            interval.callers.into_iter().for_each(|caller| caller.reply(&reply));
            last = Some((recorded, profile));
        }
        // This is not reached after a failure, when the session's folder has the only copy of the samples.
        folder.discard()?;
        Ok(SessionRuns { stopped_runs, last })
    }

    fn handle(&mut self, request: Request, caller: Caller, link: &mut Link) {
        let offset = self.recording_length().max(1);
        let reply = match (request, &mut self.interval) {
            (Request::Start { duration }, interval @ None) => {
                interval.insert(Interval::new(offset, duration)).callers.push(caller);
                return self.set_paused(false, link);
            }
            (Request::Stop, Some(interval)) => {
                interval.callers.push(caller);
                return self.set_paused(true, link);
            }
            (Request::Status, interval) => Reply::Status {
                guest: self.guest.clone(),
                sampling_for: interval.as_ref().map(|interval| interval.began.elapsed()),
                runs: self.writers.len(),
            },
            (Request::Start { .. }, Some(interval)) => Reply::Refused(format!(
                "sampling is already on, since {:.1} s ago; end it with `stop` first",
                interval.seconds()
            )),
            (Request::Stop, None) => Reply::Refused(
                "sampling is off, so there is nothing to stop; `start` it first".into(),
            ),
        };
        caller.reply(&reply);
    }

    /// Tells the plugin to pause or to resume. `poll` goes on once that has taken effect.
    fn set_paused(&mut self, is_paused: bool, link: &mut Link) {
        link.set_paused(is_paused);
        self.switching_since = Some(Instant::now());
        if let Some(interval) = &mut self.interval {
            interval.stopped = is_paused.then(Instant::now);
        }
    }

    /// Extracts the interval that has just stopped as a run, and replies to its callers, on a new thread.
    fn write_run(&mut self) {
        let Some(interval) = self.interval.take() else { return };
        let (session, options) = (self.session.clone(), self.options.clone());
        let (bytes, seconds) = (interval.offset..self.recording_length(), interval.seconds());
        let target = Store::default().folder_for(&std::mem::take(&mut self.destination));
        let masker = self.masker.clone();
        let write = move || -> Result<_, Error> {
            let description = format!("sampling was stopped after {seconds:.1} s");
            let end = RunEnd { reason: Ending::Stopped, description, seconds, ..RunEnd::default() };
            let run = Run { window: WindowSpec::default(), end, ..Run::open(&session)? };
            let mut recorded = extract(run, bytes, target?, &masker)?;
            let profile = recorded.report(&options)?;
            Ok((describe(&recorded.run.folder, &profile), recorded.run.folder))
        };
        self.writers.push(thread::spawn(move || {
            let (reply, result) = match write() {
                Ok((reply, folder)) => (reply, Ok(folder)),
                Err(error) => (Reply::Refused(error.to_string()), Err(error)),
            };
            interval.callers.into_iter().for_each(|caller| caller.reply(&reply));
            result
        }));
    }

    fn recording_length(&self) -> u64 {
        self.session.join(RECORDING_FILE).metadata().map_or(0, |file| file.len())
    }
}
