//! Names the function behind a broken limit, and the calls that lead to it.

use qperf_analyzer::internal::compare::Comparison;
use qperf_analyzer::internal::text::printable;

use crate::gate::Judgement;

/// The function that the limit names, or else the one that moved its phase most.
pub fn blame(broken: &Judgement, comparison: &Comparison) -> Option<String> {
    let place = broken.place.as_ref();
    let phase = place.and_then(|it| it.phase_in(comparison));
    let phase = phase.unwrap_or(comparison.main());
    let named = place.and_then(|it| it.function.as_ref());
    let named =
        phase.functions.iter().find(|it| Some(&it.name) == named && it.own.is_significant());
    let function = named.or(phase.causes(1).0.first().copied())?;
    let mut text =
        format!("function   {}, {}\n", printable(&function.name), function.own.describe());
    if let Some(mut path) = phase.call_path(function) {
        path.push(&function.name);
        text += &format!("call path  {}\n", printable(&path.join(" → ")));
    } else {
        text += "call path  unknown, as no sample fell in it; a shorter period gives more\n";
    }
    Some(text)
}
