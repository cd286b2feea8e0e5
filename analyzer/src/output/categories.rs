//! Writes `hotspot_categories.csv`: the cost of each `--category`, which is a user's group of functions.

use super::csv::{as_text, table_of_costs};
use crate::model::Frame;
use crate::query::{Profile, View};
use crate::support::percent;

const HEADER: &str = "phase,category,own,own_percent,nearest,nearest_percent,total,total_percent";
const OTHER: &str = "[other]";

pub struct Categories<'a> {
    pub names: Vec<&'a str>,
    /// For each function, the first category that matches it.
    pub of_function: Vec<Option<usize>>,
}

impl<'a> Categories<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let (rules, sites) = (&profile.options().category, &profile.sites);
        let names: indexmap::IndexSet<_> = rules.iter().map(|rule| rule.name.as_str()).collect();
        let of_function = sites.functions().map(|function| {
            let rule = rules.iter().find(|rule| sites.matches(function, &rule.pattern))?;
            names.get_index_of(rule.name.as_str())
        });
        Self { of_function: of_function.collect(), names: names.into_iter().collect() }
    }

    fn of_frame(&self, frame: &Frame) -> Option<usize> {
        self.of_function[frame.function as usize]
    }

    /// The own, nearest and total cost of each category, as `docs/page.md` defines them. The last
    /// element is for the samples in no category.
    fn costs(&self, view: &View) -> Vec<[u64; 3]> {
        let other = self.names.len();
        let mut costs = vec![[0; 3]; other + 1];
        for (site, weight) in view.leaves() {
            let innermost = site.frames.iter().rev().find_map(|frame| self.of_frame(frame));
            costs[innermost.unwrap_or(other)][0] += weight;
        }
        for &(key, amount) in &view.samples {
            let frames = view.profile.frames(key.stack);
            let mut found: Vec<_> = frames.filter_map(|frame| self.of_frame(frame)).collect();
            if found.is_empty() {
                found.push(other);
            }
            costs[found[found.len() - 1]][1] += amount.weight;
            found.sort_unstable();
            found.dedup();
            for category in found {
                costs[category][2] += amount.weight;
            }
        }
        costs
    }
}

pub fn csv(profile: &Profile) -> String {
    let categories = Categories::of(profile);
    let mut rows = Vec::new();
    for view in profile.views() {
        let (counted, sampled) = (view.total(), view.sampled_weight());
        let names = categories.names.iter().chain([&OTHER]);
        rows.extend(names.zip(categories.costs(&view)).map(|(name, [own, nearest, total])| {
            let costs = [(own, counted), (nearest, sampled), (total, sampled)];
            let with_shares = costs.map(|(cost, whole)| (cost, percent(cost, whole)));
            (view.selection.name(), as_text((*name).into()), with_shares)
        }));
    }
    table_of_costs(profile, HEADER, rows)
}
