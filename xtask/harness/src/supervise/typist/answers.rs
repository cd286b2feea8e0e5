//! Types each `--answer` when its prompt appears. Nothing checks the echo, as it may be a password.

use std::cmp::Reverse;
use std::collections::VecDeque;

use qperf_analyzer::internal::text::printable;
use qperf_format::console::Matcher;

use super::pace::{Pace, Times};
use crate::job::Answer;

pub struct Answers {
    unused: Vec<(Matcher, Answer)>,
    /// The answers whose prompt has appeared, and that still have keys to press.
    due: VecDeque<Due>,
}

struct Due {
    keys: VecDeque<char>,
    asked_at: u64,
    has_begun: bool,
}

impl Answers {
    pub fn new(answers: &[Answer]) -> Self {
        let unused = answers.iter().map(|it| (Matcher::new(&it.prompt), it.clone())).collect();
        Self { unused, due: VecDeque::new() }
    }

    /// Takes a visible byte, and says whether an answer has become due. `echoed` is the command
    /// whose echo the byte may be.
    pub fn read(&mut self, byte: u8, echoed: Option<&str>, now: u64) -> bool {
        // Of prompts that end here, the longest wins. Equal prompts are used in the order given.
        let asked = (self.unused.iter_mut().enumerate())
            .filter_map(|(index, (prompt, answer))| {
                let is_echo = || echoed.is_some_and(|command| command.contains(&answer.prompt));
                (prompt.completed_by(byte) && !is_echo()).then_some((index, answer.prompt.len()))
            })
            .min_by_key(|&(_, length)| Reverse(length));
        let Some((index, _)) = asked else { return false };
        let keys: VecDeque<_> = self.unused.remove(index).1.keys.chars().collect();
        if !keys.is_empty() {
            self.due.push_back(Due { keys, asked_at: now, has_begun: false });
        }
        true
    }

    /// When the next key is to be pressed, if any answer is due.
    pub fn next_key_at(&self, times: Times, pace: &Pace) -> Option<u64> {
        let due = self.due.front()?;
        // A guest often discards its input just after it asks for a password, so the first key waits.
        let first_at = times.quiet_at(pace.idle_gap, due.asked_at + pace.echo_timeout);
        Some(if due.has_begun { times.last_key + pace.blind_gap } else { first_at })
    }

    /// Takes the next key, and says whether it is the first of its answer.
    pub fn take_key(&mut self) -> Option<(char, bool)> {
        let due = self.due.front_mut()?;
        let (key, is_first) = (due.keys.pop_front()?, !due.has_begun);
        due.has_begun = true;
        if due.keys.is_empty() {
            self.due.pop_front();
        }
        Some((key, is_first))
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.unused.iter().map(|(_, Answer { prompt, .. })| {
            format!("an --answer was not used: its prompt \"{}\" never appeared", printable(prompt))
        })
    }
}
