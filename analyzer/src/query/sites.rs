//! The sites of one profile. A [`Site`] is an instruction or pseudo-frame with its names. A profile
//! copies the model's sites, because options such as `--replace` rename and merge functions.

use std::ops::Range;

use qperf_binary::demangle;
use regex::Regex;

use super::options::Options;
use super::patterns::Pattern;
use crate::functions::split_off_file;
use crate::model::{Frame, Model, Site, SiteId};
use crate::support::{Table, printable};

pub type FunctionId = u32;

#[derive(Default)]
pub struct Sites {
    sites: Vec<Site>,
    /// The functions' full names. Functions with the same full name are one function.
    names: Table<String>,
    /// The names as `--symbol-style` shows them.
    labels: Vec<String>,
    /// The other symbols at each function's address.
    aliases: Vec<Vec<String>>,
}

impl Sites {
    pub fn get(&self, site: SiteId) -> &Site {
        &self.sites[site as usize]
    }

    pub fn all(&self) -> &[Site] {
        &self.sites
    }

    /// The frames of a stack with these sites.
    pub fn frames(&self, stack: &[SiteId]) -> impl DoubleEndedIterator<Item = &Frame> {
        stack.iter().flat_map(|&site| &self.get(site).frames)
    }

    /// Whether the pattern matches any spelling of the function's name.
    pub fn matches(&self, function: FunctionId, Pattern(regex): &Pattern) -> bool {
        self.spellings(function).into_iter().any(|name| regex.is_match(name))
    }

    /// For each function, whether `--focus` matches it. A focus that is no valid regex is plain text.
    pub fn focused(&self, focus: Option<&str>) -> Vec<bool> {
        let pattern = focus.and_then(|focus| Regex::new(focus).ok());
        let matches = |name: &str| match &pattern {
            Some(pattern) => Some(name) == focus || pattern.is_match(name),
            None => focus.is_some_and(|focus| name.contains(focus)),
        };
        let is_alias = |id| self.aliases(id).iter().any(|it| Some(it.as_str()) == focus);
        let is_focused = |id| self.spellings(id).into_iter().any(matches) || is_alias(id);
        self.functions().map(is_focused).collect()
    }

    /// The function's full name, the same without a file in brackets, and the name that is shown.
    pub fn spellings(&self, function: FunctionId) -> [&str; 3] {
        let full = self.full_name(function);
        [full, split_off_file(full).0, self.label(function)]
    }

    pub fn aliases(&self, function: FunctionId) -> &[String] {
        &self.aliases[function as usize]
    }

    pub fn functions(&self) -> Range<FunctionId> {
        0..self.names.len() as FunctionId
    }

    pub fn full_name(&self, function: FunctionId) -> &str {
        &self.names[function as usize]
    }

    pub fn label(&self, function: FunctionId) -> &str {
        &self.labels[function as usize]
    }

    pub(super) fn add(&mut self, site: Site) -> SiteId {
        self.sites.push(site);
        self.sites.len() as SiteId - 1
    }

    /// Adds a site that has nothing but a label, which no option renames.
    pub(super) fn add_labelled(&mut self, label: &str) -> SiteId {
        let function = self.function(label, &Options::default());
        self.add(Site { frames: [Frame { function, source: None }].into(), ..Site::default() })
    }

    fn function(&mut self, name: &str, options: &Options) -> FunctionId {
        let name = options.replace.iter().fold(name.to_owned(), |name, rule| rule.apply(name));
        let (index, is_new) = self.names.insert_full(printable(&name).into_owned());
        self.labels.extend(is_new.then(|| options.symbol_style.apply(&self.names[index])));
        self.aliases.resize(self.names.len(), Vec::new());
        index as FunctionId
    }
}

/// Copies each site of a model on first use, so that a profile has only the sites of its event.
pub(super) struct SiteCopier<'a> {
    model: &'a Model,
    options: &'a Options,
    pub sites: Sites,
    /// For each of the model's sites and functions, the id of the copy.
    copied_sites: Vec<Option<SiteId>>,
    copied_functions: Vec<Option<FunctionId>>,
}

impl<'a> SiteCopier<'a> {
    pub fn new(model: &'a Model, options: &'a Options) -> Self {
        let copied_sites = vec![None; model.names.sites.len()];
        let copied_functions = vec![None; model.names.functions.len()];
        Self { model, options, sites: Sites::default(), copied_sites, copied_functions }
    }

    pub fn copy(&mut self, id: SiteId) -> SiteId {
        self.copied_sites[id as usize].unwrap_or_else(|| {
            let site = &self.model.names.sites[id as usize];
            let frames =
                site.frames.iter().map(|&it| Frame { function: self.function(it.function), ..it });
            let copy = Site { frames: frames.collect(), ..*site };
            *self.copied_sites[id as usize].insert(self.sites.add(copy))
        })
    }

    fn function(&mut self, id: u32) -> FunctionId {
        let options = self.options;
        *self.copied_functions[id as usize].get_or_insert_with(|| {
            let names = &self.model.names;
            let name = names.functions[id as usize].text(!options.no_demangle);
            let function = self.sites.function(&name, options);
            let aliases = names.aliases.get(&id).into_iter().flatten();
            self.sites.aliases[function as usize].extend(aliases.map(|it| demangle(it)));
            function
        })
    }
}
