//! The few lines that end a run on the terminal.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use qperf_format::settings::Event;

use super::report::Part;
use super::{grouped, percent};
use crate::{Profile, View};

pub fn terminal_summary(profile: &Profile) -> String {
    let mut text = format!("{:<9}{:>16}{:>8}{:>11}\n", "phase", profile.unit(), "share", "samples");
    for view in profile.views() {
        let Part { name, percent, total, samples, exact, .. } = Part::of(&view);
        let note = if exact { "  exact" } else { "" };
        text += &format!(
            "{name:<9}{:>16}{percent:>7.1}%{:>11}{note}\n",
            grouped(total),
            grouped(samples)
        );
    }
    let main = profile.view(profile.main_selection());
    text + "\n" + &hottest_table(&main) + &callers_table(&main)
}

pub fn hottest_table(view: &View) -> String {
    let Part { name, total: whole, hottest, .. } = Part::of(view);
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
    if !matches!(profile.header.settings.event, Event::Mmio | Event::Call { .. }) {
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
        .take(profile.options.top)
        .map(|&(name, weight)| format!("{:>14.1}%  {name}\n", percent(weight, whole)));
    let heading = format!("\n{:>15}  from\n", "share");
    (!callers.is_empty()).then_some(heading).into_iter().chain(rows).collect()
}
