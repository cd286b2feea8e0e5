//! Recognizes two things that a shell says: a refusal to run a command, such as `sh: x: not found`, and
//! the reply to qperf's question for the last command's exit status.

use std::sync::LazyLock;

use regex::{Regex, regex};

/// A [`Refusal::Likely`] is ignored if the command printed more lines than this, as it must have run.
const MOST_LINES: usize = 4;

/// Error phrases that are specifically about a command.
const OF_A_COMMAND: &str = "command not (?:found|recogni[sz]ed)|no such command|\
    (?:unknown|unrecogni[sz]ed|invalid|bad) command|error when executing|exec format error|\
    wrong parameter count|please specify a subcommand";
/// Error phrases that a program may also print about its own files or data.
const OF_ANYTHING: &str = "not found|no such file(?: or directory)?|permission denied|\
    (?:cannot|can't) execute";

static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?i)({OF_A_COMMAND})|{OF_ANYTHING}")).expect("a valid pattern")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Certain,
    /// A program could have printed the line too.
    Likely,
}

/// Whether the line says that this command could not be run, and nothing else.
pub fn refusal(line: &str, command: &str) -> Option<Refusal> {
    let mut programs =
        command.split([';', '|', '&', '(']).filter_map(|it| it.split_whitespace().next());
    let exec = line.strip_prefix("exec ").and_then(|rest| rest.strip_suffix(" failed"));
    // A shell begins its messages with its own name, as in `-/bin/sh: line 1: `.
    let shell = regex!(r"(?i)^-?(?:/[!-~]*/)?(?:a|ba|da|hu|k|m|mk|n|z)?sh: (?:(?:line )?\d+: )?")
        .find(line);
    let message = &line[shell.map_or(0, |it| it.end())..];
    // These refusals quote an argument. They are xv6's and Zephyr's, and those of a failed parse.
    let of_an_argument = regex!(
        r"(?i)^(?:open [!-~]+ failed$|cannot cd |leftovers: |syntax(?: - .*| error)?$|too many args$|missing file for redirection$|[!-~]+: unknown parameter: )"
    );
    if exec.is_some_and(|it| programs.clone().any(|program| program == it))
        || shell.is_some() && message.to_ascii_lowercase().contains("syntax error")
    {
        return Some(Refusal::Certain);
    } else if of_an_argument.is_match(line) {
        return Some(Refusal::Likely);
    }
    let is_of_command = PHRASE.captures(message)?.get(1).is_some();
    // Without the phrase, advice and punctuation, a refusal has only the command's name left.
    let rest = PHRASE.replace_all(message, "");
    let rest =
        regex!(r#"(?i)(?:try|enter|type|see|use) ['"`]?help.*|\berror\b"#).replace_all(&rest, "");
    let rest = rest.trim_matches(|it: char| it.is_whitespace() || ":'\"`-!,".contains(it));
    let is_named =
        rest == command || programs.any(|it| it == rest || Some(it) == rest.strip_suffix('.'));
    if !is_named && rest.contains(char::is_alphanumeric) {
        None
    } else if shell.is_some() || is_of_command && is_named {
        Some(Refusal::Certain)
    } else {
        (is_of_command || is_named).then_some(Refusal::Likely)
    }
}

/// Watches a command's output for a refusal.
#[derive(Default)]
pub struct Response {
    lines: usize,
    likely_refusal: Option<String>,
}

impl Response {
    /// Takes a line that is not empty, and says whether it is certainly a refusal.
    pub fn read(&mut self, line: &str, command: &str) -> bool {
        self.lines += 1;
        let refusal = refusal(line, command);
        if refusal == Some(Refusal::Likely) {
            self.likely_refusal.get_or_insert_with(|| line.into());
        }
        refusal == Some(Refusal::Certain)
    }

    /// Takes the first line that was a likely refusal, unless the output was too long for a refusal.
    pub fn take_likely_refusal(&mut self) -> Option<String> {
        if self.lines <= MOST_LINES { self.likely_refusal.take() } else { None }
    }
}

/// The command that asks for the previous command's exit status.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Question {
    #[default]
    Echo,
    /// Zephyr's shell has no `echo`, and forgets the status as it refuses that command.
    Retval,
}

/// The shell's reply to a [`Question`]. It proves that the shell is reading commands again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reply {
    /// A shell that refuses the question, or does not expand `$?`, tells no status.
    pub status: Option<i32>,
}

impl Question {
    pub fn text(self) -> &'static str {
        match self {
            // A shell joins the words with one space, which tells its reply from the echo of the keys.
            Self::Echo => "echo qperf  $?",
            Self::Retval => "retval",
        }
    }

    /// Reads `line` as a reply to this question, if it is one. `previous` is the line before.
    pub fn reply(self, line: &str, previous: &str) -> Option<Reply> {
        let follows_echo = previous.ends_with(self.text());
        let value = match self {
            Self::Echo if line == "qperf $?" => return Some(Reply { status: None }),
            Self::Echo => line.strip_prefix("qperf "),
            Self::Retval => follows_echo.then_some(line),
        };
        let status = value.and_then(|it| it.parse().ok());
        // The command may have swallowed the first keys, and left the shell only the question's end.
        let is_refused = refusal(line, self.text())
            .is_some_and(|it| it == Refusal::Certain || follows_echo)
            || previous.ends_with("  $?") && refusal(line, previous) == Some(Refusal::Certain);
        (status.is_some() || is_refused).then_some(Reply { status })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shells_refusal_is_told_from_a_programs_talk() {
        let certain = [
            "sh: not found",
            "-/bin/sh: find: not found",
            "sh: 1: find: Permission denied",
            "bash: find: command not found",
            "-bash: ./b: No such file or directory",
            "nsh: find: command not found",
            "sh: syntax error: unexpected \"(\"",
            "exec find failed",
            "find: command not found",
            "Unknown command 'find' - try 'help'",
        ];
        let likely = [
            "find: not found",
            "Error when executing!",
            "Command not recognised.  Enter 'help' to view a list of available commands.",
            "open key failed",
        ];
        let harmless = [
            "key not found",
            "not found",
            "find: key not found",
            "hash: not found",
            "sh: other: not found",
            "exec other failed",
            "0 files not found",
            "Permission denied",
            "unknown command 7 is ignored",
        ];
        for (lines, kind) in [
            (&certain[..], Some(Refusal::Certain)),
            (&likely, Some(Refusal::Likely)),
            (&harmless, None),
        ] {
            for line in lines {
                assert_eq!(refusal(line, "find key | ./b"), kind, "{line}");
            }
        }
    }

    #[test]
    fn a_reply_is_told_from_the_echo_of_its_question() {
        let status =
            |question: Question, line, previous| Some(question.reply(line, previous)?.status);
        assert_eq!(status(Question::Echo, "qperf 139", ""), Some(Some(139)));
        assert_eq!(status(Question::Echo, "qperf $?", ""), Some(None));
        assert_eq!(status(Question::Echo, "echo: command not found", ""), Some(None));
        assert_eq!(status(Question::Echo, "qperf  $?", ""), None);
        assert_eq!(status(Question::Retval, "-22", "retval"), Some(Some(-22)));
        assert_eq!(status(Question::Retval, "-22", "result:"), None);
    }
}
