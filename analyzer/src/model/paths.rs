//! Turns the call paths of `--exact` into stacks of sites, and applies `--ignore` to them.

use qperf_format::recording::Transfer;

use super::loops::Loops;
use super::names::{Names, Naming, SiteId};
use crate::raw::{RawPath, TRAP};
use crate::support::{ROOT, StackRow, StackTable};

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
    /// The plugin reached its limit on paths.
    pub has_merged: bool,
}

impl PathStacks {
    /// `is_ignored` says for each site whether it is in code that is to be left out.
    pub fn new(paths: &[RawPath], names: &mut Names, is_ignored: &[bool], loops: &Loops) -> Self {
        let mut stacks = Self {
            table: StackTable::with_capacity(paths.len()),
            of_path: Vec::with_capacity(paths.len()),
            has_merged: paths
                .iter()
                .any(|it| matches!(it, RawPath::Step { transfer: Transfer::Merged, .. })),
        };
        if paths.is_empty() {
            return stacks;
        }
        let trap = names.add_pseudo_frame(TRAP);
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
                Transfer::Call | Transfer::TailCall | Transfer::Trap | Transfer::Merged => {
                    table.add(above.row, [site])
                }
                Transfer::Helper => {
                    charged_to = Some(site);
                    above.row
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
