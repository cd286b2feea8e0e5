//! All that qperf types into a guest, apart from the workload's command.

use std::str::FromStr;

use super::values::{MAX_TEXT_BYTES, console_text};

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// The shell's prompt, which is set whenever a command is to be typed.
    pub prompt: Option<String>,
    /// The commands to type before the workload's.
    pub setup: Vec<String>,
    pub answers: Vec<Answer>,
    /// Whether the user's own terminal has the console. If so, that terminal answers the guest's
    /// queries, such as for the cursor's position.
    pub has_real_terminal: bool,
    /// The kernel is known to halt when it is idle, even before it has been seen to.
    pub idles_by_halting: bool,
}

impl Script {
    pub fn is_empty(&self) -> bool {
        self.prompt.is_none() && self.answers.is_empty()
    }
}

/// What to type when a text appears. The keys may be a password, so no message shows them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub prompt: String,
    /// The keys end with Enter, if that is to be pressed.
    pub keys: String,
}

impl FromStr for Answer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The first `=` that is neither escaped nor the very first character ends the prompt.
        let divides = |&at: &usize| at > 0 && !text[..at].ends_with('\\');
        let at = text.match_indices('=').map(|(at, _)| at).find(divides);
        let at = at.ok_or(r"write PROMPT=TEXT, with \= for an = in the prompt")?;
        let (prompt, reply) = (text[..at].replace(r"\=", "="), &text[at + 1..]);
        if console_text(&prompt).is_err() || reply.len() > MAX_TEXT_BYTES {
            return Err(format!(
                "give a visible PROMPT; it and TEXT may each have at most {MAX_TEXT_BYTES} bytes"
            ));
        }
        let keys = reply.strip_suffix(r"\c").map_or_else(|| format!("{reply}\r"), String::from);
        Ok(Self { prompt, keys })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_split_at_the_first_plain_equals_sign() {
        for (text, prompt, keys) in [
            ("login: =root", "login: ", "root\r"),
            ("=> =setenv a=b", "=> ", "setenv a=b\r"),
            (r"x\=? =1\c", "x=? ", "1"),
            ("Press Enter=", "Press Enter", "\r"),
        ] {
            assert_eq!(text.parse(), Ok(Answer { prompt: prompt.into(), keys: keys.into() }));
        }
        for text in ["", "login", "=root", r"a\=b", "\r=x"] {
            assert!(text.parse::<Answer>().is_err(), "{text:?}");
        }
    }
}
