//! Writes `hotspot_categories.csv`: the cost of each `--category`, which is a user's group of functions.

use super::csv::{as_text, table_of_costs};
use crate::model::Frame;
use crate::query::{Profile, View};
use crate::support::{OTHER, percent};

const HEADER: &str = "phase,category,own,own_percent,nearest,nearest_percent,total,total_percent";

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
        let (sites, tree) = (&view.profile.sites, &view.profile.tree);
        let found_at =
            |site| sites.get(site).frames.iter().filter_map(|frame| self.of_frame(frame));
        let nearest =
            tree.inherited(other, |above, site| found_at(site).next_back().unwrap_or(above));
        view.weights().for_each(|(key, weight)| costs[nearest[key.row()]][1] += weight);
        for (category, total) in
            tree.totals_by(view.totals(), |row| found_at(tree.table.frame(row)))
        {
            costs[category][2] = total;
        }
        costs[other][2] = costs[other][1];
        costs
    }
}

pub fn csv(profile: &Profile) -> String {
    let categories = Categories::of(profile);
    let mut rows = Vec::new();
    for view in profile.views() {
        let (counted, of_stacks) = (view.total(), view.weight_of_stacks());
        let names = categories.names.iter().chain([&OTHER]);
        rows.extend(names.zip(categories.costs(&view)).map(|(name, [own, nearest, total])| {
            let costs = [(own, counted), (nearest, of_stacks), (total, of_stacks)];
            let with_shares = costs.map(|(cost, whole)| (cost, percent(cost, whole)));
            (view.selection.name(), as_text((*name).into()), with_shares)
        }));
    }
    table_of_costs(profile, HEADER, rows)
}
