//! Gives a C++ function one name, whichever compiler has mangled it.
//!
//! Template arguments and parameters are dropped, as for Rust. So the instances of a template are one
//! function, and a change of a type renames nothing.

use cpp_demangle::{DemangleOptions, Symbol};

const OPERATOR: &str = "operator";
const ANONYMOUS: &str = "(anonymous namespace)";
/// The operators that look like brackets, the longer before the shorter.
const BRACKETS: [&str; 13] =
    ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];

pub fn name(symbol: &str) -> Option<String> {
    Some(without_arguments(&demangled(symbol).or_else(|| before_constraints(symbol))?))
}

fn demangled(symbol: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}

/// The demangler does not know the constraints of C++20. Those lie in a function's template
/// arguments, which start with `I`, so the symbol is read up to there.
fn before_constraints(symbol: &str) -> Option<String> {
    let close = if symbol.starts_with("_ZN") { "E" } else { "" };
    symbol.rmatch_indices('I').find_map(|(end, _)| demangled(&format!("{}{close}", &symbol[..end])))
}

fn without_arguments(mut rest: &str) -> String {
    let (mut kept, mut depth) = (String::new(), 0_u32);
    while let Some(next) = rest.chars().next() {
        let operator =
            BRACKETS.into_iter().find(|it| kept.ends_with(OPERATOR) && rest.starts_with(it));
        let literal = operator.or(rest.starts_with(ANONYMOUS).then_some(ANONYMOUS));
        let piece = literal.filter(|_| depth == 0).unwrap_or(&rest[..next.len_utf8()]);
        match piece {
            _ if depth == 0 && literal.is_some() => kept += piece,
            "<" | "(" | "[" => depth += 1,
            ">" | ")" | "]" => depth = depth.saturating_sub(1),
            _ if depth == 0 => kept += piece,
            _ => {}
        }
        rest = &rest[piece.len()..];
    }
    Vec::from_iter(kept.split("::").map(segment)).join("::")
}

/// A part of a path without its qualifiers. Clang's `$_0` is GCC's `{lambda#1}`.
fn segment(mut text: &str) -> String {
    while let Some(bare) =
        [" const", " volatile", " &&", " &", " "].iter().find_map(|it| text.strip_suffix(it))
    {
        text = bare;
    }
    match text.strip_prefix("$_").and_then(|number| number.parse::<u32>().ok()) {
        Some(number) => format!("{{lambda#{}}}", u64::from(number) + 1),
        None => text.into(),
    }
}
