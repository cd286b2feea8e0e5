//! Applies `--keep`, `--remove` and `--collapse-recursion` to stacks. These options move cost
//! between frames, and never change a total. `page/src/transforms.js` does the same in the browser.

use rustc_hash::FxHashMap;

use super::options::Options;
use super::patterns::Pattern;
use super::sites::Sites;
use crate::model::{Frame, Site, SiteId};

/// The pseudo-frame of a stack that has no frame left.
const REMOVED: &str = "[removed]";
/// The most functions in a cycle that counts as recursion.
const LONGEST_CYCLE: usize = 16;

pub struct Transform<'a> {
    sites: &'a mut Sites,
    is_kept: Vec<bool>,
    collapses: bool,
    removed: SiteId,
    /// The copies of sites that lost some of their frames.
    trimmed: FxHashMap<(SiteId, Box<[Frame]>), SiteId>,
}

impl<'a> Transform<'a> {
    /// `None` if the options change no stack.
    pub fn new(sites: &'a mut Sites, options: &Options) -> Option<Self> {
        if options.keep.is_empty() && options.remove.is_empty() && !options.collapse_recursion {
            return None;
        }
        let is_kept = sites.functions().map(|function| {
            let any = |patterns: &[Pattern]| patterns.iter().any(|p| sites.matches(function, p));
            (options.keep.is_empty() || any(&options.keep)) && !any(&options.remove)
        });
        Some(Self {
            is_kept: is_kept.collect(),
            collapses: options.collapse_recursion,
            removed: sites.add_labelled(REMOVED),
            trimmed: FxHashMap::default(),
            sites,
        })
    }

    pub fn keeps_function_of(&self, site: SiteId) -> bool {
        self.is_kept[self.sites.get(site).frames[0].function as usize]
    }

    /// The site with only the frames that are kept, unless none is.
    pub fn site(&mut self, site: SiteId) -> Option<SiteId> {
        Some(self.stack(&[site])[0]).filter(|&site| site != self.removed)
    }

    pub fn stack(&mut self, stack: &[SiteId]) -> Box<[SiteId]> {
        let mut kept: Vec<(usize, Frame)> = Vec::new();
        for (depth, &site) in stack.iter().enumerate() {
            let frames = self.sites.get(site).frames.iter();
            for &frame in frames.filter(|frame| self.is_kept[frame.function as usize]) {
                kept.push((depth, frame));
                if self.collapses {
                    drop_repeat(&mut kept, |(_, frame)| frame.function);
                }
            }
        }
        if kept.is_empty() {
            return [self.removed].into();
        }
        kept.chunk_by(|a, b| a.0 == b.0)
            .map(|run| self.site_with(stack[run[0].0], run.iter().map(|&(_, f)| f).collect()))
            .collect()
    }

    fn site_with(&mut self, id: SiteId, frames: Box<[Frame]>) -> SiteId {
        let site = self.sites.get(id);
        if site.frames == frames {
            return id;
        }
        let is_entry = site.is_entry && site.frames[0].function == frames[0].function;
        let copy = Site { frames: frames.clone(), is_entry, ..*site };
        *self.trimmed.entry((id, frames)).or_insert_with(|| self.sites.add(copy))
    }
}

/// If the path ends in a repeated sequence of calls, as `m;a;b;a;b` does, drops the first repetition.
fn drop_repeat<T>(path: &mut Vec<T>, function: impl Fn(&T) -> u32) {
    let end = path.len();
    let repeats = |&cycle: &usize| {
        (end - cycle..end).all(|index| function(&path[index]) == function(&path[index - cycle]))
    };
    if let Some(cycle) = (1..=LONGEST_CYCLE.min(end / 2)).find(repeats) {
        path.drain(end - 2 * cycle..end - cycle);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_that_repeat_back_to_back_collapse() {
        for (stack, expected) in
            [("maaaab", "mab"), ("mabababc", "mabc"), ("maabaab", "mab"), ("mlil", "mlil")]
        {
            let mut path = Vec::new();
            for function in stack.chars() {
                path.push(function);
                drop_repeat(&mut path, |&function| function.into());
            }
            assert_eq!(String::from_iter(path), expected);
        }
    }
}
