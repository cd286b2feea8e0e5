//! The few lines that end a run on the terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use qperf_format::event::EventKind;

use super::overview::{Overview, ignored_note, method_notes};
use super::subject::own_warnings;
use super::timings;
use crate::query::{Neighbours, Profile, Selection, View};
use crate::support::{columns, duration, grouped, percent, printable};

pub fn terminal_summary(profile: &Profile) -> String {
    let mut text = format!("{:<9}{:>16}{:>8}{:>11}\n", "phase", profile.unit(), "share", "samples");
    for view in profile.views() {
        let Overview { name, percent, total, samples, exact, .. } = Overview::of(&view);
        let note = if exact { "  exact" } else { "" };
        text += &format!(
            "{name:<9}{:>16}{percent:>7.1}%{:>11}{note}\n",
            grouped(total),
            grouped(samples)
        );
    }
    text.extend(ignored_note(profile, |name| printable(name).into()).map(|note| note + "\n"));
    text.extend(method_notes(profile).into_iter().map(|note| note + "\n"));
    text + "\n"
        + &function_tables(profile)
        + &timings::terminal::tables(profile)
        + &other_events_table(profile)
}

/// Of the focus if it has samples, and else of the main phase.
fn function_tables(profile: &Profile) -> String {
    let focus = profile.view(Selection::Focus);
    if focus.samples.is_empty() {
        let main = profile.view(profile.main_selection());
        return hottest_table(&main) + &callers_table(&main);
    }
    let is_focused = profile.sites.focused(profile.options().focus.as_deref());
    let sleeps = (profile.event().kind == EventKind::OffCpu).then(|| sleeps_table(&focus));
    hottest_table(&focus)
        + &neighbour_tables(&focus, &is_focused, "the focus")
        + &sleeps.unwrap_or_default()
}

/// The callers and the callees of the chosen functions, which `subject` names.
pub(super) fn neighbour_tables(view: &View, is_chosen: &[bool], subject: &str) -> String {
    let (Neighbours { callers, callees }, whole) =
        (view.neighbours(is_chosen), view.sampled_weight());
    let how = if view.profile.event().samples_everything() { "counted" } else { "sampled" };
    let table = |(title, calls): (&str, Vec<(&str, u64)>)| {
        let heading = [how.into(), "share".into(), format!("{title} of {subject}")];
        let rows = calls.iter().take(view.profile.options().top).map(|&(name, weight)| {
            [grouped(weight), format!("{:.1}%", percent(weight, whole)), name.into()]
        });
        let rows = Vec::from_iter([heading].into_iter().chain(rows));
        (rows.len() > 1).then(|| format!("\n{}", columns(&rows)))
    };
    [("callers", callers), ("callees", callees)].into_iter().filter_map(table).collect()
}

pub fn hottest_table(view: &View) -> String {
    let Overview { name, total: whole, hottest, .. } = Overview::of(view);
    let rows = hottest.iter().map(|function| {
        let [own, total] = [function.own, function.total].map(|cost| percent(cost, whole));
        format!("{own:>6.1}%{total:>7.1}%  {}\n", function.name)
    });
    let heading = format!("{:>7}{:>8}  hottest in the {name}\n", "own", "total");
    (!hottest.is_empty()).then_some(heading).into_iter().chain(rows).collect()
}

/// Where the leaf is always a device or the one function, what matters is who got there.
fn callers_table(view: &View) -> String {
    let profile = view.profile;
    if profile.event().kind == EventKind::OffCpu {
        return sleeps_table(view);
    } else if !profile.event().kind.is_discrete() {
        return String::new();
    }
    let mut callers = BTreeMap::<&str, u64>::new();
    for (key, amount) in &view.samples {
        if let [.., caller, _] = *profile.stacks[key.stack as usize].sites {
            *callers
                .entry(profile.sites.label(profile.sites.get(caller).frames[0].function))
                .or_default() += amount.weight;
        }
    }
    let mut callers = Vec::from_iter(callers);
    callers.sort_by_key(|&(_, weight)| Reverse(weight));
    let whole = view.total();
    let rows = callers
        .iter()
        .take(profile.options().top)
        .map(|&(name, weight)| format!("{:>14.1}%  {name}\n", percent(weight, whole)));
    let heading = format!("\n{:>15}  from\n", "share");
    (!callers.is_empty()).then_some(heading).into_iter().chain(rows).collect()
}

/// Every stack ends in the switch, so it takes several frames to tell why a task waited. Tasks that
/// never woke would fill the list, and come last.
fn sleeps_table(view: &View) -> String {
    const FRAMES_SHOWN: usize = 6;
    let (profile, mut sleeps) = (view.profile, BTreeMap::<_, u64>::new());
    for &(key, amount) in &view.samples {
        let sites =
            profile.stacks[key.stack as usize].sites.iter().rev().map(|&it| profile.sites.get(it));
        let (has_woken, names) = (
            profile.leaf(key.stack).code.is_some(),
            sites.map(|it| profile.sites.label(it.frames[0].function)),
        );
        let stack = Vec::from_iter(names.take(FRAMES_SHOWN)).join(" < ");
        let text = view.group(key).map_or(stack.clone(), |group| format!("{group}: {stack}"));
        *sleeps.entry((has_woken, text)).or_default() += amount.weight;
    }
    let mut sleeps = Vec::from_iter(sleeps);
    sleeps.sort_by_key(|&((has_woken, _), nanos)| Reverse((has_woken, nanos)));
    let rows = sleeps
        .iter()
        .take(profile.options().top)
        .map(|((_, text), nanos)| format!("{:>15}  {text}\n", duration(*nanos)));
    (!sleeps.is_empty())
        .then(|| format!("\n{:>15}  in\n", "switched out"))
        .into_iter()
        .chain(rows)
        .collect()
}

fn other_events_table(profile: &Profile) -> String {
    let (main, others) = (profile.main_selection(), profile.of_other_events());
    if others.is_empty() {
        return String::new();
    }
    let width = others.iter().map(|other| other.unit().len() + 2).fold(14, usize::max);
    let mut text =
        format!("\n{:>15}  {:<width$}other event, for `report --event`\n", main.name(), "unit");
    for other in &others {
        let (name, total) = (printable(other.event_name()), grouped(other.view(main).total()));
        text += &format!("{total:>15}  {:<width$}{name}\n", other.unit());
        for warning in own_warnings(other, profile) {
            text += &format!("{:>17}warning: {}\n", "", printable(warning));
        }
    }
    text
}
