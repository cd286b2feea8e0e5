//! The text of `annotate` for two runs: one function's change, line by line.

use super::comparison::Comparison;
use crate::functions::{find_by_name, no_such_function};
use crate::support::{Error, columns, grouped, printable};

/// Compares the function `wanted` in the first event, in `phase` or else in the main phase.
pub fn changed_lines(
    comparison: &Comparison,
    phase: Option<&str>,
    wanted: &str,
) -> Result<String, Error> {
    let event = comparison.first();
    let lacking = |name| {
        Error::Incomparable(format!(
            "they do not both have a phase or benchmark {name:?}; choose another --phase"
        ))
    };
    let phase =
        phase.map_or(Ok(event.main()), |name| event.phase(name).ok_or_else(|| lacking(name)))?;
    let name = find_by_name(wanted, phase.functions.iter().map(|function| function.name.as_str()));
    let name = name.map_err(|near| no_such_function(wanted, &near))?;
    let function = phase.functions.iter().find(|it| it.name == name).expect("a listed name");

    let mut text = format!("{name}, in {} of the {}\n", event.unit, phase.name);
    let how = if phase.is_exact { "counted" } else { "sampled" };
    for (cost, how, change) in [
        ("own", how, function.own),
        ("self", how, function.self_cost),
        ("total", if phase.has_counted_stacks() { how } else { "sampled" }, function.total),
    ] {
        let [base, new] = [change.base, change.new].map(grouped);
        text += &format!("{cost}, {how}: {base} to {new}, {}\n", change.describe_with_error());
    }
    if let Some(path) = phase.call_path(function).filter(|path| !path.is_empty()) {
        text += &format!("through {}\n", path.join(" > "));
    }
    let reasons = phase
        .reasons()
        .into_iter()
        .filter(|it| [Some(it.function), it.callee].contains(&Some(name)));
    text.extend(reasons.map(|reason| reason.describe(|text| printable(text).into()) + "\n"));
    let lines = phase.lines(function);
    if lines.is_empty() {
        return Ok(text
            + "\nIts lines cannot be compared. Both builds need debug information, and a baseline keeps \
               the lines of its larger functions and of those with a limit.\n");
    }
    let rows = lines.iter().map(|it| {
        let change = match it.change.delta() {
            0 => String::new(),
            _ if it.change.is_significant() => it.change.describe(),
            _ => "within error".into(),
        };
        let source = format!("{}  {}", it.place(), it.line.text);
        [grouped(it.change.base), grouped(it.change.new), change, source]
    });
    Ok(text + &columns(["base", "new", "change", "source"], rows))
}
