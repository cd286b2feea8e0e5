//! Draws `diff.svg` and `diff.base.svg`. Only a frame that changed significantly has a colour.
//! `page/src/changes.js` picks the same frames for the page.

use inferno::flamegraph::color::{Color, PaletteMap};
use rustc_hash::FxHashMap;

use super::call_tree::paired_totals;
use super::change::Change;
use super::comparison::Comparison;
use super::detail::CAUSES_SHOWN;
use super::phase::{FunctionChange, PhaseChange};
use crate::output::render_flame_graph;
use crate::support::{ROOT, Stacks, insert};

const UNCHANGED: Color = Color { r: 218, g: 221, b: 225 };
/// The colours for growth, then those for shrinkage. Each has a shade for the callers of a cause,
/// for the least change and for the largest change.
const SHADES: [[[u8; 3]; 3]; 2] = [
    [[250, 214, 208], [250, 160, 148], [240, 84, 66]],
    [[210, 226, 250], [158, 194, 250], [84, 144, 240]],
];
/// Inferno colours frames by name, so each highlighted frame is drawn with one of these private-use
/// characters after its name. The tags are removed from the finished SVG.
const TAGS: std::ops::Range<char> = '\u{f0000}'..'\u{10fffe}';

/// A frame has no width on the side that lacks it, so each side gets a graph.
#[derive(Clone, Copy)]
pub enum Widths {
    Base,
    New,
}

struct Highlight {
    colour: Color,
    remark: String,
}

pub fn flame_graph(comparison: &Comparison, widths: Widths) -> String {
    let phase = comparison.main();
    let sides = phase.comparable_stacks();
    let stacks = &sides[widths as usize];
    let mut highlights =
        highlights(phase, stacks, &paired_totals(sides.each_ref(), widths as usize));
    let (mut palette, mut remarks, mut tags) = (PaletteMap::default(), Vec::new(), TAGS);
    palette.insert("", UNCHANGED);
    palette.insert("all", UNCHANGED);
    let without_tags = |text: &str| text.replace(|it| TAGS.contains(&it), "\u{fffd}");
    let (mut tagged, mut tagged_rows) = (Stacks::default(), vec![ROOT]);
    for row in stacks.table.rows() {
        let (mut name, mut colour) = (without_tags(stacks.name(row)), UNCHANGED);
        if let Some(highlight) = highlights[row].take()
            && let Some(tag) = tags.next()
        {
            name.push(tag);
            colour = highlight.colour;
            remarks.push(highlight.remark);
        }
        palette.insert(&name, colour);
        let frame = insert(&mut tagged.names, name);
        tagged_rows.push(tagged.table.add(tagged_rows[stacks.table.parent(row)], [frame]));
    }
    for (&row, &weight) in stacks.weights.iter().filter(|it| *it.1 > 0) {
        *tagged.weights.entry(tagged_rows[row]).or_default() += weight;
    }

    let mut options = inferno::flamegraph::Options::default();
    let mut title = format!("{}: {}", phase.name, phase.total.describe_with_error());
    title.extend(phase.all_causes().next().map(|it| format!(", most in {}", it.name)));
    options.title = without_tags(&title);
    let whose = match widths {
        Widths::New => "the new run's",
        Widths::Base => "the base's, so what disappeared shows",
    };
    let legend = "Red grew, blue shrank, grey is minor or within the error";
    options.subtitle = Some(format!("Widths are {whose}. {legend}."));
    options.count_name.clone_from(&comparison.first().unit);
    with_remarks(&render_flame_graph(&tagged, options, palette), &remarks)
}

/// Removes the tags, and ends the tooltip of each tagged frame in that frame's remark.
fn with_remarks(svg: &str, remarks: &[String]) -> String {
    let mut remark = None::<&String>;
    let pieces = svg.split_inclusive(|it| TAGS.contains(&it)).map(|piece| {
        let tag = piece.chars().next_back().filter(|it| TAGS.contains(it));
        let text = &piece[..piece.len() - tag.map_or(0, char::len_utf8)];
        let next = tag.and_then(|tag| remarks.get(tag as usize - TAGS.start as usize));
        match std::mem::replace(&mut remark, next) {
            Some(remark) if text.starts_with(" (") => {
                text.replacen(")</title>", &format!("; {remark})</title>"), 1)
            }
            _ => text.into(),
        }
    });
    pieces.collect()
}

/// The highlight of each row of `stacks`, given the row's total weight on both sides.
fn highlights(phase: &PhaseChange, stacks: &Stacks, totals: &[[u64; 2]]) -> Vec<Option<Highlight>> {
    let functions =
        FxHashMap::from_iter(phase.functions.iter().map(|it| (phase.frame_name(&it.name), it)));
    let least = phase.least_notable();
    let of_row =
        |row| highlight(phase, functions.get(stacks.name(row)).copied(), totals[row], least);
    let mut highlights = Vec::from_iter([None].into_iter().chain(stacks.table.rows().map(of_row)));
    let causes = phase.causes(CAUSES_SHOWN).into_iter();
    for cause in causes.filter(|it| !phase.is_flat() && it.own.size() >= least) {
        let [r, g, b] = SHADES[usize::from(cause.own.delta() < 0)][0];
        let mut parent = ROOT;
        for caller in phase.call_path(cause).unwrap_or_default() {
            let Some(row) = stacks.find(parent, caller) else { break };
            let remark = "on the way to a function that changed".into();
            highlights[row].get_or_insert(Highlight { colour: Color { r, g, b }, remark });
            parent = row;
        }
    }
    highlights
}

/// Highlights the frame's own change if the samples show one, or else its function's counted change.
fn highlight(
    phase: &PhaseChange,
    function: Option<&FunctionChange>,
    weights: [u64; 2],
    least: u64,
) -> Option<Highlight> {
    let is_steady = function.map_or(phase.total.schedule_error == 0, FunctionChange::is_steady);
    let sampled = (is_steady && !phase.is_flat()).then(|| ("", phase.sampled_change(weights)));
    let sampled =
        sampled.filter(|(_, change)| !phase.has_counted_stacks() || change.size() >= least);
    // An inlined function has no own cost, so only the copy whose samples grew gets a colour.
    let is_counted = phase.is_exact && !phase.has_counted_stacks() || phase.is_flat();
    let counted = function.filter(|it| is_counted && it.own.size() >= least);
    let counted = counted.map(|it| ("its function's own cost ", it.own));
    let (subject, change) = sampled.into_iter().chain(counted).find(|it| it.1.is_significant())?;
    let remark = format!("{subject}{}", change.describe().replace(" (", ", ").replace(')', ""));
    Some(Highlight { colour: shade(change), remark })
}

fn shade(change: Change) -> Color {
    let [_, least, largest] = SHADES[usize::from(change.delta() < 0)];
    let depth = (change.size() as f64 / change.new.max(change.base) as f64).sqrt();
    let [r, g, b] = [0, 1, 2]
        .map(|at| (f64::from(least[at]) * (1.0 - depth) + f64::from(largest[at]) * depth) as u8);
    Color { r, g, b }
}
