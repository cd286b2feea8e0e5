//! Finds out where the shell came back after a command, and with which status.
//!
//! A command may print anything, and a terminal driver echoes keys while it runs. So the typist asks
//! for the exit status, and only the shell's reply proves that it is back. Its prompt is then the
//! last one before that reply. A question that came too early waits in the guest until the command ends.

use std::mem;

use qperf_format::checkpoint::Order;

use super::line::{Line, Next};
use super::pace::{Pace, Times};
use super::prompt::Prompt;
use super::response::{Question, Reply, Response};
use super::sightings::{Sighting, Sightings};

/// A shell whose words are not known must meet this many questions with one prompt each.
const ROUNDS: u32 = 2;
/// How many times `lost_after` a guest that halts at its prompt may stay busy before it is asked.
const BUSY_WAITS: u64 = 10;
/// The status of a command that a POSIX shell does not find.
const NOT_FOUND: i32 = 127;

/// When the shell may be asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    NotYet,
    /// While the prompt that ends here is the latest, and once the guest is idle.
    AtPrompt(u64),
    Always,
    /// From this time on, and not for long, as the workload's end is known already.
    Briefly(u64),
    /// The console is the user's, so a prompt and a silence must do.
    Never,
}

/// What the supervisor must act on, before any more keys are pressed.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Order(Order),
    Refused { command: String, line: String },
    Ended { command: String, status: i32 },
}

/// What the typing of the command showed of the shell.
#[derive(Clone, Copy)]
pub struct Habits {
    pub question: Question,
    pub echoes: bool,
    pub redraws: bool,
    pub halts: bool,
}

/// The echo of a question's first key. Output can hold the key by chance, so a sure echo is the
/// first text after the key, or after a prompt.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstKey {
    MayBeNext,
    Missed,
    Echoed,
}

pub enum Step {
    Press(char),
    /// Without a time, only the console can bring the next step.
    Wait(Option<u64>),
}

pub struct Inquiry {
    pub command: String,
    pub permission: Permission,
    pub news: Vec<News>,
    habits: Habits,
    pace: Pace,
    sightings: Sightings,
    response: Response,
    previous_line: String,
    /// Where the shell is presumed, or proven, to have come back.
    candidate: Option<Sighting>,
    is_proven: bool,
    /// The candidate at which the latest key was pressed.
    asked_at: Option<Sighting>,
    /// The question that is being typed.
    line: Option<Line>,
    first_key: FirstKey,
    entered: u32,
    replies: u32,
    /// When the latest question was entered, until a prompt follows it.
    pending_since: Option<u64>,
    /// A reply was not followed by a prompt yet.
    owes_prompt: bool,
    /// A key was lost, so the shell may have run a stump of the question.
    has_lost_key: bool,
    rounds: u32,
    latency: u64,
    /// For how long no other prompt may follow one. It grows with each round, and so outlasts the
    /// period of any progress bar.
    silence: u64,
}

impl Inquiry {
    pub fn new(command: String, habits: Habits, pace: Pace, permission: Permission) -> Self {
        Self {
            command,
            permission,
            news: Vec::new(),
            habits,
            pace,
            sightings: Sightings::default(),
            response: Response::default(),
            previous_line: String::new(),
            candidate: None,
            is_proven: false,
            asked_at: None,
            line: None,
            first_key: FirstKey::Echoed,
            entered: 0,
            replies: 0,
            pending_since: None,
            owes_prompt: false,
            has_lost_key: false,
            rounds: 0,
            latency: 0,
            silence: pace.quiet,
        }
    }

    /// The console's length at the prompt which is presumed, or proven, to have ended the command.
    pub fn prompt_end(&self) -> Option<u64> {
        self.candidate.map(|it| it.end)
    }

    pub fn proven_end(&self) -> Option<u64> {
        self.prompt_end().filter(|_| self.is_proven)
    }

    /// The best guess from the text alone, for a run that was ended before the shell could reply.
    pub fn apparent_end(&self) -> Option<u64> {
        self.prompt_end().filter(|_| self.is_proven || !self.sightings.is_buried)
    }

    /// The question, while the console may show its echo or its reply.
    pub fn asking(&self) -> Option<&'static str> {
        (self.asked_at.is_some() && !self.has_all_replies()).then(|| self.habits.question.text())
    }

    /// Whether nothing but the question has run since its first key.
    pub fn was_asked_at_prompt(&self) -> bool {
        self.is_proven
            && self.asked_at == self.candidate
            && self.replies.max(self.rounds) == self.entered
    }

    /// Whether there is a prompt about which the shell has not had its time to reply.
    pub fn may_yet_prove(&self, times: Times) -> bool {
        let is_overdue = self.asked_at == self.candidate
            && times.now > times.last_key + self.silence + self.pace.lost_after;
        self.candidate.is_some() && !self.is_proven && !is_overdue
    }

    /// When the inquiry is given up, if it is to be brief.
    pub fn deadline(&self) -> Option<u64> {
        let Permission::Briefly(since) = self.permission else { return None };
        let for_reply = if self.candidate.is_some() { 2 * self.pace.lost_after } else { 0 };
        Some(since + self.pace.patience + for_reply)
    }

    /// When the shell will have dealt with every question, so that another command may be typed.
    pub fn settled_at(&self, times: Times) -> Option<u64> {
        let latest = times.last_key + self.pace.lost_after;
        let at =
            if self.has_all_replies() { 0 } else { times.quiet_at(self.pace.patience, latest) };
        (self.is_proven && self.line.is_none()).then_some(at)
    }

    fn has_all_replies(&self) -> bool {
        self.is_proven && !self.owes_prompt && self.replies.max(self.rounds) >= self.entered
    }

    /// Takes every byte of the console. `prompt` is set if it completes the prompt's text.
    pub fn read(&mut self, byte: u8, shows: bool, prompt: Option<Sighting>, now: u64) {
        self.line.iter_mut().for_each(|line| line.read(byte, shows));
        self.first_key = match self.first_key {
            FirstKey::Echoed => FirstKey::Echoed,
            _ if prompt.is_some() => FirstKey::MayBeNext,
            unchanged if !shows || byte == b' ' => unchanged,
            FirstKey::MayBeNext if byte == self.habits.question.text().as_bytes()[0] => {
                FirstKey::Echoed
            }
            _ => FirstKey::Missed,
        };
        let before = self.sightings.latest;
        let piece = match prompt {
            Some(sighting) => {
                self.sightings.read_prompt(byte, sighting, self.habits.question.text());
                self.owes_prompt = false;
                None
            }
            None if shows => self.sightings.read(byte),
            None => self.sightings.read_hidden(byte),
        };
        let is_between_rounds =
            self.rounds > 0 && self.line.is_none() && self.pending_since.is_none();
        if !self.is_proven && self.sightings.latest != before {
            self.follow_prompt(now);
        } else if !self.is_proven
            && is_between_rounds
            && shows
            && byte.is_ascii_graphic()
            && before.is_some_and(|it| now < it.at + self.pace.quiet)
        {
            // The line goes on, as no prompt does.
            (self.candidate, self.rounds) = (before, 0);
        }
        if let Some(line) = piece.filter(|it| !it.is_empty()) {
            self.read_line(line);
        }
    }

    /// The latest text was something else's prompt.
    pub fn forget_prompt(&mut self) {
        if !self.is_proven {
            (self.sightings.latest, self.candidate, self.rounds) = (None, None, 0);
        }
    }

    fn follow_prompt(&mut self, now: u64) {
        let latency = self.pending_since.take().map(|since| now - since);
        let lost_after = self.pace.lost_after;
        if latency.is_some_and(|it| it > lost_after) {
            // Each question that waits takes room in the guest's buffer, so they grow rarer.
            self.silence = 2 * self.silence + lost_after;
        }
        match latency.filter(|&it| it <= lost_after && self.sightings.latest.is_some()) {
            Some(latency) => {
                // A shell takes about as long for each reply, which output seldom does by chance.
                let earlier = mem::replace(&mut self.latency, latency);
                let is_alike = latency.max(earlier) <= 2 * latency.min(earlier) + self.pace.quiet;
                self.rounds = if is_alike { self.rounds + 1 } else { 1 };
                self.silence += 2 * latency;
            }
            None => (self.candidate, self.rounds) = (self.sightings.latest, 0),
        }
    }

    fn read_line(&mut self, line: String) {
        let question = self.habits.question;
        let reply =
            question.reply(&line, &self.previous_line).filter(|_| self.entered > self.replies);
        if let Some(Reply { status }) = reply {
            (self.replies, self.owes_prompt) = (self.replies + 1, true);
            if !self.is_proven && self.sightings.latest.is_some() {
                self.candidate = self.sightings.latest;
                self.prove(status.filter(|&it| it != NOT_FOUND || !self.has_lost_key));
            }
        } else if !self.is_proven
            && self.pending_since.is_none()
            && !line.ends_with(question.text())
            && self.response.read(&line, &self.command)
        {
            self.news.push(News::Refused { command: self.command.clone(), line: line.clone() });
        }
        self.previous_line = line;
    }

    fn prove(&mut self, status: Option<i32>) {
        self.is_proven = true;
        let refusal = self.response.take_likely_refusal().filter(|_| status != Some(0));
        let command = self.command.clone();
        self.news.extend(match refusal {
            Some(line) => Some(News::Refused { command, line }),
            None => status.map(|status| News::Ended { command, status }),
        });
    }

    /// Called when the run has ended.
    pub fn finish(&mut self) {
        if !self.is_proven && self.candidate.is_some() {
            let (command, line) = (self.command.clone(), self.response.take_likely_refusal());
            self.news.extend(line.map(|line| News::Refused { command, line }));
        }
    }

    /// `last_halt` is when the guest was last seen to halt.
    pub fn next(&mut self, times: Times, prompt: &Prompt, last_halt: u64) -> Step {
        if !self.is_proven {
            match self.due(times, prompt, last_halt) {
                Some(due) if times.now >= due => {}
                due => return Step::Wait(due),
            }
            if self.rounds >= ROUNDS || self.permission == Permission::Never {
                self.entered = self.entered.min(self.rounds);
                self.prove(None);
                return Step::Wait(Some(times.now));
            }
            let is_new = mem::replace(&mut self.asked_at, self.candidate) != self.candidate;
            if is_new && self.permission == Permission::Always {
                self.news.push(News::Order(Order::Set));
            }
            if self.line.is_none() {
                let text = self.habits.question.text().into();
                self.line = Some(Line::new(text, &prompt.text).at_known_shell(self.habits.echoes));
                self.first_key =
                    if self.habits.echoes { FirstKey::MayBeNext } else { FirstKey::Echoed };
                self.sightings.is_redrawing = self.habits.redraws;
            }
        }
        self.type_on(times)
    }

    /// When the next key may be pressed, or the rounds be trusted.
    fn due(&self, times: Times, prompt: &Prompt, last_halt: u64) -> Option<u64> {
        let (candidate, latest) = (self.candidate?, self.sightings.latest?);
        let is_begun = self.asked_at == Some(candidate);
        let not_before = match self.permission {
            Permission::NotYet => return None,
            Permission::AtPrompt(end) if end != candidate.end => return None,
            // Keys would disturb a workload that is still computing.
            Permission::AtPrompt(_) if self.habits.halts && last_halt < candidate.at => {
                candidate.at + BUSY_WAITS * self.pace.lost_after
            }
            _ => 0,
        };
        match (is_begun, &self.line) {
            (true, Some(_)) => Some(0),
            (true, None) if self.pending_since.is_some() => None,
            (true, None) => Some(latest.at + self.silence),
            (false, _) => {
                let ready = prompt.ready_at(times, &self.pace)?;
                Some(ready.max(not_before).max(latest.at + self.silence))
            }
        }
    }

    fn type_on(&mut self, times: Times) -> Step {
        let Some(line) = &mut self.line else { return Step::Wait(None) };
        if line.sent().len() == 1 && self.first_key != FirstKey::Echoed {
            let Pace { patience, lost_after, .. } = self.pace;
            let later_prompt = self.candidate.filter(|it| it.at > times.last_key);
            let due = later_prompt
                .map_or(times.quiet_at(patience, times.last_key + lost_after), |it| {
                    it.at + patience
                });
            if times.now < due {
                return Step::Wait(Some(due));
            } else if later_prompt.is_some() {
                // The command has swallowed the key.
                (self.line, self.has_lost_key) = (None, true);
                return Step::Wait(Some(times.now));
            }
        }
        match line.next_key(times, &self.pace) {
            Next::Press(key) => Step::Press(key),
            Next::WaitUntil(time) => Step::Wait(Some(time)),
            Next::Complete => {
                (self.line, self.pending_since) = (None, Some(times.now));
                self.entered += 1;
                Step::Press('\r')
            }
            // The command's output has passed for the echo of earlier keys.
            Next::Garbled if line.sent().len() > 1 => {
                line.ignore_echo();
                self.has_lost_key = true;
                Step::Wait(Some(times.now))
            }
            // The first key waits in the guest until the shell is back.
            Next::Garbled => Step::Wait(None),
        }
    }
}
