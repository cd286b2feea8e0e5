//! Types the workload's command at the prompt. Enter is pressed only once the echo has come, so
//! whatever the shell printed before that is echo, however it was wrapped or redrawn.

use std::time::{Duration, Instant};

use qperf_analyzer::internal::run::Typing;
use qperf_format::console::Matcher;

/// The silence after which an echo that was seen is over.
const ECHO_SETTLES: Duration = Duration::from_millis(50);
/// The wait after which the shell is taken to have no echo.
const NO_ECHO: Duration = Duration::from_secs(3);

pub enum Typist {
    AwaitingPrompt(Matcher),
    /// `unechoed` is in reverse order.
    AwaitingEcho {
        unechoed: Vec<u8>,
        last_progress: Instant,
    },
    Done,
}

impl Typist {
    pub fn new(typing: Option<&Typing>) -> Self {
        typing.map_or(Self::Done, |typing| Self::AwaitingPrompt(Matcher::new(&typing.prompt)))
    }

    pub fn is_typing(&self) -> bool {
        matches!(self, Self::AwaitingEcho { .. })
    }

    /// Takes new console text, which ends at `length`. Returns the keys to press now.
    pub fn step(
        &mut self,
        text: &[u8],
        length: u64,
        typing: &mut Typing,
        now: Instant,
    ) -> Option<String> {
        match self {
            Self::AwaitingPrompt(prompt) => {
                text.iter().find(|&&byte| prompt.completed_by(byte))?;
                let unechoed = typing.command.bytes().rev().filter(u8::is_ascii_graphic).collect();
                *self = Self::AwaitingEcho { unechoed, last_progress: now };
                typing.echo = Some(length..u64::MAX);
                Some(typing.command.clone())
            }
            Self::AwaitingEcho { unechoed, last_progress } => {
                for byte in text {
                    if unechoed.pop_if(|next| next == byte).is_some() {
                        *last_progress = now;
                    }
                }
                if now - *last_progress < if unechoed.is_empty() { ECHO_SETTLES } else { NO_ECHO } {
                    return None;
                }
                *self = Self::Done;
                typing.echo.as_mut()?.end = length;
                Some("\r".into())
            }
            Self::Done => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(steps: &[(u64, &str)]) -> (Vec<Option<String>>, Typing) {
        let mut typing = Typing { prompt: "$ ".into(), command: "echo GO".into(), echo: None };
        let (mut typist, start, mut length) = (Typist::new(Some(&typing)), Instant::now(), 0);
        let keys = steps.iter().map(|&(millis, text)| {
            length += text.len() as u64;
            typist.step(text.as_bytes(), length, &mut typing, start + Duration::from_millis(millis))
        });
        (keys.collect(), typing)
    }

    #[test]
    fn enter_waits_for_the_whole_echo_even_if_it_wraps() {
        let (keys, typing) =
            keys(&[(0, "$"), (1, " "), (2, "ech\no G"), (900, ""), (901, "O"), (999, "")]);
        assert_eq!(keys, [None, Some("echo GO".into()), None, None, None, Some("\r".into())]);
        assert_eq!(typing.echo, Some(2..10));
    }

    #[test]
    fn a_shell_without_echo_gets_its_enter_after_a_while() {
        let (keys, typing) = keys(&[(0, "$ "), (1000, ""), (4000, "")]);
        assert_eq!(keys, [Some("echo GO".into()), None, Some("\r".into())]);
        assert_eq!(typing.echo, Some(2..2));
    }
}
