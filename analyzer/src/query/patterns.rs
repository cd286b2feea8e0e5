//! The values of `--keep`, `--remove`, `--replace` and `--category`, which pick frames by name.

use std::str::FromStr;

use regex::Regex;

use crate::support::printable;

/// A regular expression that may match any part of a function's name.
#[derive(Clone, Debug)]
pub struct Pattern(pub(crate) Regex);

/// `REGEX=TEXT`, where the text may use `$1` for a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    pattern: Pattern,
    text: String,
}

/// `NAME=REGEX`.
#[derive(Clone, Debug, PartialEq)]
pub struct Category {
    pub(crate) name: String,
    pub(crate) pattern: Pattern,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Regex::new(text).map(Self).map_err(|error| {
            // Only the error's last line is used. The others repeat the pattern, which clap shows too.
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{reason}; in a regular expression, put \\ before a literal [ ( {{ * + or ?")
        })
    }
}

impl FromStr for Replacement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rsplit_once('=').filter(|(pattern, _)| !pattern.is_empty());
        let (pattern, text) = parts.ok_or("write REGEX=TEXT, such as '^__riscv_sys_=sys_'")?;
        Ok(Self { pattern: pattern.parse()?, text: text.into() })
    }
}

impl Replacement {
    /// The `REGEX=TEXT` that the replacement was parsed from.
    pub(crate) fn rule(&self) -> String {
        format!("{}={}", self.pattern.0, self.text)
    }

    /// Renames a function, unless the new name would be empty.
    pub(crate) fn apply(&self, name: String) -> String {
        let renamed = self.pattern.0.replace_all(&name, &self.text).into_owned();
        if renamed.trim().is_empty() { name } else { renamed }
    }
}

impl FromStr for Category {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
        let (name, pattern) = parts.ok_or("write NAME=REGEX, such as 'fs=^vfs_'")?;
        Ok(Self { name: printable(name).into(), pattern: pattern.parse()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_splits_at_its_last_equals_sign_and_never_empties_a_name() {
        let apply =
            |rule: &str, name: &str| rule.parse::<Replacement>().unwrap().apply(name.into());
        assert_eq!(apply("operator==assign", "Page::operator="), "Page::assign");
        assert_eq!(apply(r"^(\w+)::.*=$1", "mm::map"), "mm");
        assert_eq!(apply(".*=", "idle"), "idle");
    }

    #[test]
    fn a_malformed_rule_is_refused_with_the_cure() {
        assert!("fs".parse::<Category>().unwrap_err().contains("NAME=REGEX"));
        assert!("=x".parse::<Replacement>().unwrap_err().contains("REGEX=TEXT"));
        assert!("[idle".parse::<Pattern>().unwrap_err().starts_with("unclosed character class;"));
    }
}
