//! `diff.svg` and `diff.base.svg`. Only what surely changed has a colour. `page/src/changes.js` picks
//! the same frames.

use inferno::flamegraph::color::{Color, PaletteMap};
use rustc_hash::FxHashMap;

use super::call_tree::CallTree;
use super::change::Change;
use super::comparison::Comparison;
use super::detail::CAUSES_SHOWN;
use super::phase::{FunctionChange, PhaseChange};
use crate::output::render_flame_graph;

const UNCHANGED: Color = Color { r: 218, g: 221, b: 225 };
/// For growth, then for shrinkage: on the way to a cause, and for the least and the largest change.
const SHADES: [[[u8; 3]; 3]; 2] = [
    [[250, 214, 208], [250, 160, 148], [240, 84, 66]],
    [[210, 226, 250], [158, 194, 250], [84, 144, 240]],
];
/// Inferno colours by name, so a frame that changed is drawn with one of these private characters
/// after its name.
const MARKS: std::ops::Range<char> = '\u{f0000}'..'\u{10fffe}';

/// A frame has no width on the side that lacks it, so each side gets a graph.
#[derive(Clone, Copy)]
pub enum Widths {
    Base,
    New,
}

struct Verdict {
    colour: Color,
    note: String,
}

pub fn flame_graph(comparison: &Comparison, widths: Widths) -> String {
    let phase = comparison.main();
    let [base, new] = phase.comparable_stacks();
    let tree = CallTree::new([&base, &new]);
    let (mut palette, mut notes, mut marks) = (PaletteMap::default(), Vec::new(), MARKS);
    palette.insert("", UNCHANGED);
    palette.insert("all", UNCHANGED);
    let names = verdicts(phase, &tree).into_iter().enumerate().map(|(node, verdict)| {
        let mut name = tree.name(node).replace(|it| MARKS.contains(&it), "\u{fffd}");
        let marked = verdict.and_then(|verdict| Some((verdict, marks.next()?)));
        name.extend(marked.as_ref().map(|it| it.1));
        palette.insert(&name, marked.as_ref().map_or(UNCHANGED, |it| it.0.colour));
        notes.extend(marked.map(|it| it.0.note));
        name
    });
    let names = Vec::from_iter(names);
    let ends = tree.ends.iter().map(|weights| weights[widths as usize]).enumerate();
    let folded = String::from_iter(ends.filter(|&(_, weight)| weight > 0).map(|(node, weight)| {
        let path = Vec::from_iter(tree.path(node).into_iter().map(|it| names[it].as_str()));
        format!("{} {weight}\n", path.join(";"))
    }));

    let mut options = inferno::flamegraph::Options::default();
    let cause = phase.causes(1).0.pop().map(|it| format!(", most in {}", it.name));
    options.title = format!(
        "{}: {}{}",
        phase.name,
        phase.total.describe_with_doubt(),
        cause.unwrap_or_default()
    )
    .replace(|it| MARKS.contains(&it), "\u{fffd}");
    let whose = match widths {
        Widths::New => "the new run's",
        Widths::Base => "the base's, so what disappeared shows",
    };
    options.subtitle = Some(format!(
        "Widths are {whose}. Red grew, blue shrank, grey is minor or within the error."
    ));
    options.count_name.clone_from(&comparison.first().unit);
    with_notes(&render_flame_graph(&folded, options, palette), &notes)
}

/// Takes the marks out, and ends the tooltip of each marked frame in its note.
fn with_notes(svg: &str, notes: &[String]) -> String {
    let mut note = None::<&String>;
    let pieces = svg.split_inclusive(|it| MARKS.contains(&it)).map(|piece| {
        let mark = piece.chars().next_back().filter(|it| MARKS.contains(it));
        let text = &piece[..piece.len() - mark.map_or(0, char::len_utf8)];
        let next = mark.and_then(|mark| notes.get(mark as usize - MARKS.start as usize));
        match std::mem::replace(&mut note, next).filter(|_| text.starts_with(" (")) {
            Some(note) => text.replacen(")</title>", &format!("; {note})</title>"), 1),
            None => text.into(),
        }
    });
    pieces.collect()
}

/// One for each node.
fn verdicts(phase: &PhaseChange, tree: &CallTree) -> Vec<Option<Verdict>> {
    let functions =
        FxHashMap::from_iter(phase.functions.iter().map(|it| (phase.frame_name(&it.name), it)));
    let least = phase.least_notable();
    let of_node =
        |(node, &weights)| verdict(phase, functions.get(tree.name(node)).copied(), weights, least);
    let mut verdicts = Vec::from_iter(tree.totals.iter().enumerate().map(of_node));
    for cause in phase
        .causes(CAUSES_SHOWN)
        .0
        .into_iter()
        .filter(|it| !phase.is_flat() && is_notable(it.own, least))
    {
        let [r, g, b] = SHADES[usize::from(cause.own.delta() < 0)][0];
        let mut parent = None;
        for caller in phase.call_path(cause).unwrap_or_default() {
            let Some(node) = tree.find(parent, caller) else { break };
            let note = "on the way to a function that changed".into();
            verdicts[node].get_or_insert(Verdict { colour: Color { r, g, b }, note });
            parent = Some(node);
        }
    }
    verdicts
}

/// The frame's own change if samples show one, or else that which was counted in its function.
fn verdict(
    phase: &PhaseChange,
    function: Option<&FunctionChange>,
    weights: [u64; 2],
    least: u64,
) -> Option<Verdict> {
    let is_steady = function.map_or(phase.total.schedule_error == 0, FunctionChange::is_steady);
    let sampled = (is_steady && !phase.is_flat()).then(|| ("", phase.sampled_change(weights)));
    // An inlined helper has no own cost, so its copies elsewhere do not take the colour of the one that grew.
    let counted = function.filter(|_| phase.is_exact || phase.is_flat());
    let counted = counted.map(|it| ("its function's own cost ", it.own));
    let counted = counted.filter(|it| is_notable(it.1, least));
    let (subject, change) = sampled.into_iter().chain(counted).find(|it| it.1.is_significant())?;
    let note = format!("{subject}{}", change.describe().replace(" (", ", ").replace(')', ""));
    Some(Verdict { colour: shade(change), note })
}

fn is_notable(change: Change, least: u64) -> bool {
    change.new.abs_diff(change.base) >= least
}

fn shade(change: Change) -> Color {
    let [_, least, largest] = SHADES[usize::from(change.delta() < 0)];
    let depth =
        (change.new.abs_diff(change.base) as f64 / change.new.max(change.base) as f64).sqrt();
    let [r, g, b] = [0, 1, 2]
        .map(|at| (f64::from(least[at]) * (1.0 - depth) + f64::from(largest[at]) * depth) as u8);
    Color { r, g, b }
}
