//! The few lines that end a run on the terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::overview::{Overview, ignored_note};
use super::subject::own_warnings;
use super::timings;
use crate::query::{Profile, View};
use crate::support::{grouped, percent, printable};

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
    let main = profile.view(profile.main_selection());
    text + "\n"
        + &hottest_table(&main)
        + &callers_table(&main)
        + &timings::terminal::tables(profile)
        + &other_events_table(profile)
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
    if !profile.event().kind.is_discrete() {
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

fn other_events_table(profile: &Profile) -> String {
    let (main, others) = (profile.main_selection(), profile.of_other_events());
    if others.is_empty() {
        return String::new();
    }
    let mut text =
        format!("\n{:>15}  {:<14}other event, for `report --event`\n", main.name(), "unit");
    for other in &others {
        let (name, total) = (printable(other.event_name()), grouped(other.view(main).total()));
        text += &format!("{total:>15}  {:<14}{name}\n", other.unit());
        for warning in own_warnings(other, profile) {
            text += &format!("{:>17}warning: {}\n", "", printable(warning));
        }
    }
    text
}
