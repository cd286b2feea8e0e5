//! Parses the values of `--trace` and `--lock`, which name the functions to time.

use std::str::FromStr;

use qperf_binary::split_outside_brackets;
use qperf_format::event::argument_index;

/// `FN`, or `FN:argN` to group the calls by the value of an argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceFlag {
    pub function: String,
    pub argument: Option<u8>,
}

/// Which argument of a pair of functions is the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockArgument {
    /// The user did not say, so the lock is the first argument if the acquiring function has any.
    Unstated,
    /// The functions take no lock, like a pair that turns interrupts off and on.
    None,
    /// The argument's index in the acquiring function, and its index in the releasing function.
    At([u8; 2]),
}

/// `ACQUIRE,RELEASE`. Each function may end in `:argN`, or in `:none`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockFlag {
    pub functions: [String; 2],
    pub argument: LockArgument,
}

/// Splits `read:arg0` at its colon. The double colon of `fs::read` is part of the name.
pub(super) fn split_suffix(text: &str) -> (&str, Option<&str>) {
    let parts = text.rsplit_once(':').filter(|(function, suffix)| {
        !function.ends_with(':') && suffix.chars().all(char::is_alphanumeric)
    });
    parts.map_or((text.trim(), None), |(function, suffix)| (function.trim(), Some(suffix)))
}

impl FromStr for TraceFlag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (function, suffix) = split_suffix(text);
        if function.is_empty() {
            return Err("name a function, as in read or syscall:arg0");
        }
        Ok(Self { function: function.into(), argument: suffix.map(argument_index).transpose()? })
    }
}

impl FromStr for LockFlag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = Vec::from_iter(split_outside_brackets(text, ",").into_iter().map(split_suffix));
        let [(acquire, first), (release, second)] = parts[..] else {
            return Err(
                "name two functions, as in spin_lock,spin_unlock; for more pairs, repeat --lock",
            );
        };
        if acquire.is_empty() || release.is_empty() || acquire == release {
            return Err("name the function that acquires, and then the other that releases");
        }
        let index = |suffix: Option<&str>| suffix.map_or(Ok(0), argument_index);
        let argument = match [first, second] {
            [None, None] => LockArgument::Unstated,
            [Some("none"), None | Some("none")] | [None, Some("none")] => LockArgument::None,
            _ => LockArgument::At([index(first)?, index(second)?]),
        };
        Ok(Self { functions: [acquire, release].map(String::from), argument })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_is_told_from_a_path() {
        let parse =
            |text: &str| text.parse::<TraceFlag>().map(|it| (it.function, it.argument)).ok();
        assert_eq!(parse("fs::read:arg2"), Some(("fs::read".into(), Some(2))));
        assert_eq!(parse("fs::arg0"), Some(("fs::arg0".into(), None)));
        assert_eq!(["", ":arg0", "read:0", "read:"].map(parse), [const { None }; 4]);
    }

    #[test]
    fn a_pair_is_split_outside_its_generics() {
        let parse = |text: &str| {
            text.parse::<LockFlag>().map(|it| (it.functions.join("|"), it.argument)).ok()
        };
        assert_eq!(
            parse("M<A, B>::lock, unlock"),
            Some(("M<A, B>::lock|unlock".into(), LockArgument::Unstated))
        );
        assert_eq!(parse("off:none,on"), Some(("off|on".into(), LockArgument::None)));
        assert_eq!(
            parse("lock:arg1,unlock"),
            Some(("lock|unlock".into(), LockArgument::At([1, 0])))
        );
        assert_eq!(["a", "a,b,c", "a,a", ",b", "a:none,b:arg0"].map(parse), [const { None }; 5]);
    }
}
