//! The counted calls of one side of a comparison, by caller, callee and line.

use std::collections::BTreeMap;

use super::lines::{Line, digest};
use crate::model::Site;
use crate::query::View;
use crate::support::file_and_line;

/// How often a function was entered, and what it called.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    pub entries: u64,
    /// By callee, the lines that called it, in order. A line's `inner` is the inlined line with the call.
    pub callees: BTreeMap<String, Vec<Line>>,
}

/// Every function that ran. Traps are left out, since where an interrupt lands is not the caller's doing.
pub fn callers(view: &View) -> BTreeMap<String, Caller> {
    if !view.has_calls() {
        return BTreeMap::new();
    }
    let (profile, quotes) = (view.profile, view.profile.model.quotes());
    let name = |function| profile.sites.full_name(function).to_owned();
    let entered =
        view.costs().iter().filter_map(|(function, cost)| Some((name(*function), cost.entries?)));
    let mut callers = BTreeMap::from_iter(
        entered.map(|(name, entries)| (name, Caller { entries, ..Caller::default() })),
    );

    let place_of = |Site { frames, .. }: &Site| {
        let lines = [frames.first(), frames[1..].last()].map(|frame| frame?.source);
        (frames[0].function, lines.map(|it| it.map(|(file, line)| (profile.file(file), line))))
    };
    for (((caller, [outer, inner]), callee), edge) in view.call_graph(place_of) {
        if edge.traps > 0 && edge.traps == edge.calls {
            continue;
        }
        let [text, inner_text] = [outer, inner]
            .map(|it| it.and_then(|(file, line)| quotes.get(file, line)).unwrap_or_default());
        let line = Line {
            digest: digest(&[text, inner_text].concat()),
            cost: edge.total,
            calls: edge.calls - edge.traps,
            place: outer.map(|(file, line)| (file.into(), line)),
            text: text.into(),
            inner: inner
                .map(|(file, line)| format!("{}  {inner_text}", file_and_line(file, line)))
                .unwrap_or_default(),
            offset: 0,
        };
        callers
            .entry(name(caller))
            .or_default()
            .callees
            .entry(name(callee))
            .or_default()
            .push(line);
    }
    callers
}
