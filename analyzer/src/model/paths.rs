//! Turns the call paths of `--exact` into stacks of sites, and applies `--ignore` to them.

use qperf_format::recording::Transfer;
use rustc_hash::FxHashMap;

use super::loops::Loops;
use super::names::{Frame, Names, Naming, Site, SiteId};
use crate::raw::{RawPath, TRAP};
use crate::support::{ROOT, StackRow, StackTable};

/// The pseudo-frame for the calls that came after the plugin's limit on paths.
pub const MERGED: &str = "[merged]";

/// What led to a function.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Entrance {
    /// The function starts a stack, or handles a trap from code that is not known.
    #[default]
    Root,
    /// A call, a tail call or a system call.
    Call,
    /// An interrupt or a fault.
    Interrupt,
}

/// The callers of the code that runs in one call path.
#[derive(Clone, Copy, Default)]
pub struct Callers {
    pub row: StackRow,
    /// How the innermost caller left for the code, unless there is none.
    pub transfer: Option<Transfer>,
    pub entrance: Entrance,
    /// If the code is a compiler's helper, the instruction that is charged in its place.
    pub charged_to: Option<SiteId>,
    pub is_ignored: bool,
}

#[derive(Default)]
pub struct PathStacks {
    /// The table's frames are sites.
    pub table: StackTable,
    pub of_path: Vec<Callers>,
}

impl PathStacks {
    /// `is_ignored` says for each site whether it is in code that is to be left out.
    pub fn new(paths: &[RawPath], names: &mut Names, is_ignored: &[bool], loops: &Loops) -> Self {
        let mut stacks = Self {
            table: StackTable::with_capacity(paths.len()),
            of_path: Vec::with_capacity(paths.len()),
        };
        if paths.is_empty() {
            return stacks;
        }
        let [trap, merged] = [TRAP, MERGED].map(|label| names.add_pseudo_frame(label));
        let mut whole_functions = FxHashMap::default();
        for &path in paths {
            let (above, transfer, site) = match path {
                RawPath::Step { parent, transfer, site } => {
                    (stacks.of_path[parent as usize], transfer, names.site_of(site))
                }
                RawPath::Root(ending) => {
                    let row = stacks.table.add(ROOT, ending.map(|place| names.site_of(place)));
                    stacks.of_path.push(Callers { row, ..Callers::default() });
                    continue;
                }
            };
            let is_beneath = above.is_ignored || is_ignored[site as usize];
            let is_unknown =
                above.row == ROOT && names.sites[site as usize].naming == Naming::NoElf;
            let (table, mut charged_to) = (&mut stacks.table, None);
            let row = match transfer {
                // A handler's work is the same wherever its trap lands, so it is never ignored.
                Transfer::Trap if is_beneath || is_unknown => table.add(ROOT, [trap]),
                Transfer::Call | Transfer::TailCall | Transfer::Trap => {
                    table.add(above.row, [site])
                }
                Transfer::Helper => {
                    charged_to = Some(site);
                    above.row
                }
                Transfer::Merged if is_unknown => table.add(ROOT, [merged]),
                Transfer::Merged => {
                    let caller =
                        *whole_functions.entry(site).or_insert_with(|| whole_function(names, site));
                    table.add(above.row, [caller, merged])
                }
            };
            let is_ignored = is_beneath && transfer != Transfer::Trap;
            let entrance = match transfer {
                Transfer::Trap if names.sites[site as usize].code.is_none() => Entrance::Root,
                Transfer::Trap if !loops.system_calls.contains(&site) => Entrance::Interrupt,
                _ => Entrance::Call,
            };
            stacks.of_path.push(Callers {
                row,
                transfer: Some(transfer),
                entrance,
                charged_to,
                is_ignored,
            });
        }
        stacks
    }
}

/// Adds a site that stands for any instruction of the function that holds `site`.
fn whole_function(names: &mut Names, site: SiteId) -> SiteId {
    let frame = Frame { source: None, ..names.sites[site as usize].frames[0] };
    names.sites.push(Site { frames: [frame].into(), ..Site::default() });
    names.sites.len() as SiteId - 1
}
