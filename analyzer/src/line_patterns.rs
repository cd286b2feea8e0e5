//! Compiles `--bench-start` and `--bench-stop`: into a regex that finds a line's groups, and into the
//! table with which the plugin finds the byte at which the line matches.

use qperf_format::window::{Automaton, LinePatterns, State, WindowSpec};
use regex::bytes::{Regex, RegexBuilder};
use regex_automata::MatchKind;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

use crate::support::{Error, Table, insert};

const GROUPS: [&str; 3] = ["name", "amount", "unit"];
const MAX_STATES: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;
const TOO_COMPLEX: &str =
    "the pattern is too complex; write [A-Za-z0-9_] for \\w, or repeat less by count";

/// An automaton cannot find the edges of Unicode words, so a pattern that asks for edges is for ASCII.
fn is_unicode(pattern: &str) -> bool {
    !pattern.contains(r"\b") && !pattern.contains(r"\B")
}

/// The regex for a line, which is matched with its newline. The error says what to write instead.
pub fn line_regex(pattern: &str) -> Result<Regex, String> {
    let regex = RegexBuilder::new(pattern).multi_line(true).unicode(is_unicode(pattern)).build();
    let regex = regex.map_err(|error| error.to_string())?;
    if let Some(name) = regex.capture_names().flatten().find(|name| !GROUPS.contains(name)) {
        return Err(format!("there is no group {name:?}; the groups are {}", GROUPS.join(", ")));
    } else if regex.is_match(b"\x01") && regex.is_match(b"") {
        return Err("the pattern matches every line; give some of the line's text".into());
    }
    Ok(regex)
}

/// The tables for the spec's patterns, if it has any.
pub fn line_patterns(spec: &WindowSpec) -> Result<Option<LinePatterns>, Error> {
    let compile = |pattern: &String| {
        let failed = || Error::Benchmark(format!("cannot use {pattern:?}: {TOO_COMPLEX}"));
        automaton(pattern).ok_or_else(failed)
    };
    let start = spec.bench_start.as_ref().map(compile).transpose()?;
    Ok(spec.bench_stop.as_ref().map(compile).transpose()?.map(|stop| LinePatterns { start, stop }))
}

/// Visits every state of the pattern's lazy DFA.
fn automaton(pattern: &str) -> Option<Automaton> {
    let config = DFA::config().match_kind(MatchKind::All).cache_capacity(MAX_BYTES);
    let dfa = DFA::builder()
        .configure(config.minimum_cache_clear_count(Some(0)))
        .syntax(syntax::Config::new().multi_line(true).utf8(false).unicode(is_unicode(pattern)))
        .thompson(thompson::Config::new().utf8(false))
        .build(pattern)
        .ok()?;
    let (cache, classes) = (&mut dfa.create_cache(), dfa.byte_classes());
    let bytes = Vec::from_iter(classes.representatives(..).filter_map(|unit| unit.as_u8()));
    let mut ids = Table::from_iter([dfa.start_state(cache, &start::Config::new()).ok()?]);
    let mut states = Vec::new();
    while let Some(&id) = ids.get_index(states.len()) {
        let next = bytes.iter().map(|&byte| dfa.next_state(cache, id, byte).ok());
        let next = Option::<Vec<_>>::from_iter(next).filter(|_| states.len() < MAX_STATES)?;
        // This DFA reports a match one byte late, since `$` and `\b` depend on that byte.
        let (matches, has_matched) = (next.iter().all(|it| it.is_match()), id.is_match());
        let next = next.into_iter().map(|id| insert(&mut ids, id)).collect();
        states.push(State { next, matches, has_matched });
    }
    Some(Automaton { classes: (0..=u8::MAX).map(|byte| classes.get(byte)).collect(), states })
}
