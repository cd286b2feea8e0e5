//! The harness's end of its [link](qperf_format::link) to the plugin. It accepts the plugin's
//! three connections, passes on those for questions and sync points, and sends commands over the third.

use std::mem;
use std::os::unix::net::UnixListener;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use qperf_format::link::{Command, Connection};
use qperf_format::plan::{Channel, Plan};

use super::scratch::Scratch;
use crate::error::Error;

/// How often a wait for the plugin's reply asks whether to give up.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub struct Link {
    listener: Option<UnixListener>,
    /// Passes the connection for questions to the thread that answers them.
    questions: Sender<Connection>,
    sync_points: Option<Connection>,
    commands: Option<Connection>,
    /// How many commands the plugin has not replied to yet.
    unanswered: usize,
    /// Whether sampling is to be paused, in a live run.
    is_paused: Option<bool>,
    /// Whether the last `set_paused` has yet to take effect.
    pub is_switching: bool,
}

impl Link {
    /// Listens on a socket in the scratch folder, and puts its path into the plan. The receiver gets
    /// the connection for questions once the plugin has made it.
    pub fn listen(
        plan: &mut Plan,
        starts_paused: bool,
        scratch: &Scratch,
    ) -> Result<(Self, Receiver<Connection>), Error> {
        plan.socket = scratch.path().join("link");
        let (questions, receiver) = mpsc::channel();
        let link = Self {
            listener: Some(scratch.listen("link")?),
            questions,
            sync_points: None,
            commands: None,
            unanswered: 0,
            is_paused: plan.is_live.then_some(starts_paused),
            is_switching: false,
        };
        Ok((link, receiver))
    }

    /// Accepts new connections and reads replies, without waiting. Says whether a pause or a resume
    /// has just taken effect.
    pub fn poll(&mut self) -> bool {
        while let Some((stream, _)) = self.listener.as_ref().and_then(|it| it.accept().ok()) {
            match Connection::accept(stream) {
                Ok((Channel::Questions, connection)) => _ = self.questions.send(connection),
                Ok((Channel::SyncPoints, connection)) => self.sync_points = Some(connection),
                Ok((Channel::Commands, connection)) => {
                    if let Some(is_paused) = self.is_paused {
                        // If this fails, so does the next command.
                        let _ = connection.send(&Command::SetPaused(is_paused));
                    }
                    (self.commands, self.unanswered) = (Some(connection), 0);
                }
                Err(_) => {}
            }
        }
        self.read_replies(Duration::ZERO);
        self.unanswered == 0 && mem::take(&mut self.is_switching)
    }

    /// Gives the connection for sync points, and accepts no later one, since nothing would serve it.
    pub(super) fn take_sync_points(&mut self) -> Option<Connection> {
        self.listener = None;
        self.sync_points.take()
    }

    /// Returns once the plugin has carried out the command, QEMU has ended, or `gives_up` says so.
    pub fn command(&mut self, command: &Command, gives_up: impl Fn() -> bool) {
        self.send(command);
        while self.unanswered > 0 && !gives_up() {
            self.read_replies(CHECK_INTERVAL);
        }
    }

    /// Pauses or resumes sampling. This does not wait for the reply, because the plugin may first need
    /// this thread to serve a sync point. A plugin that connects later is told then.
    pub fn set_paused(&mut self, is_paused: bool) {
        (self.is_paused, self.is_switching) = (Some(is_paused), true);
        self.send(&Command::SetPaused(is_paused));
    }

    fn send(&mut self, command: &Command) {
        if self.commands.as_ref().is_some_and(|commands| commands.send(command).is_ok()) {
            self.unanswered += 1;
        }
    }

    fn read_replies(&mut self, time: Duration) {
        while let Some(commands) = &mut self.commands
            && self.unanswered > 0
            && commands.is_ready_within(time)
        {
            match commands.receive() {
                Ok(()) => self.unanswered -= 1,
                Err(_) => (self.commands, self.unanswered) = (None, 0),
            }
        }
    }
}
