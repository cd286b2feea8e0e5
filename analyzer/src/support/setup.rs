//! Masks a `--setup` command before it is stored, since any of its arguments may be a password.

use regex::regex;

/// Splits a command into the name of its program, which may be shown, and the rest.
pub fn split_setup(command: &str) -> (&str, &str) {
    let program = regex!(r"^ *[A-Za-z0-9_./-]+(?: |=|$)").find(command);
    command.split_at(program.map_or(0, |name| name.end()))
}

/// Replaces a command's arguments by a digest, as in `mount *** [digest 1f0c]`. A command that is
/// already masked stays as it is.
///
/// The digest has only 16 bits, so that it tells commands apart but cannot single out a password
/// from a long list of guesses. Baselines store the digest, so its algorithm must never change.
pub fn masked_setup(command: &str) -> String {
    let (program, arguments) = split_setup(command);
    let is_masked = regex!(r"^\*\*\* \[digest [0-9a-f]{4}\]$").is_match(arguments);
    if arguments.is_empty() || is_masked {
        return command.into();
    }
    let mut digest = flate2::Crc::new();
    digest.update(command.as_bytes());
    format!("{program}*** [digest {:04x}]", digest.sum() as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_is_shown_and_the_digest_is_a_crc_32() {
        assert_eq!(masked_setup("sync"), "sync");
        assert_eq!(masked_setup("login me hunter2"), "login *** [digest 5caf]");
        assert_eq!(masked_setup("PW=hunter2 login"), "PW=*** [digest e4bb]");
        assert_eq!(masked_setup("'hunter2'|su"), "*** [digest 85be]");
    }

    proptest::proptest! {
        #[test]
        fn masking_twice_changes_nothing(command in "[a-c =*'é]{0,12}") {
            let masked = masked_setup(&command);
            proptest::prop_assert_eq!(masked_setup(&masked), masked);
        }
    }
}
