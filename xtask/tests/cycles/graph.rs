//! Finds the cycles among a crate's files, and among the entries of each of its folders.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::path::Path;

use crate::modules::{Crate, Dependency, SourceFile};

/// For each file or folder, the others that it uses, each with a line of source as evidence.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

pub struct Cycle {
    /// Each member uses the next, and the last uses the first. A folder's name ends in a slash.
    pub members: Vec<String>,
    evidence: Vec<String>,
}

impl fmt::Display for Cycle {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "cycle: {} -> {}", self.members.join(" -> "), self.members[0])?;
        self.evidence.iter().try_for_each(|line| writeln!(out, "  {line}"))
    }
}

/// The shortest cycle through each file or folder that is on a cycle.
pub fn cycles(workspace: &Path, root: &Path) -> Vec<Cycle> {
    let modules = Crate::read(workspace, root);
    let dependencies = modules.dependencies();
    let mut cycles = shortest_cycles(&graph(&dependencies, |file, _| file_name(file)));

    // Edges join only the entries of one folder, so one graph can hold those of every folder.
    let siblings = graph(&dependencies, |file, other| sibling_name(file, other, workspace, root));
    // A cycle of siblings that are all files has been found already.
    let has_folder = |cycle: &Cycle| cycle.members.iter().any(|member| member.ends_with('/'));
    cycles.extend(shortest_cycles(&siblings).into_iter().filter(has_folder));
    cycles
}

fn file_name(file: &SourceFile) -> String {
    file.path.display().to_string()
}

/// The entry that is or holds `file`, in the deepest folder that also holds `other`. A folder's
/// module counts as a file inside it, whether it is in `name/mod.rs` or in `name.rs`.
fn sibling_name(file: &SourceFile, other: &SourceFile, workspace: &Path, root: &Path) -> String {
    let pairs = file.module_path.iter().zip(&other.module_path);
    let shared = pairs.take_while(|(one, another)| one == another).count();
    let entry = file.module_path.get(..=shared).map(|names| root.with_file_name(names.join("/")));
    match entry.filter(|entry| workspace.join(entry).is_dir()) {
        Some(folder) => format!("{}/", folder.display()),
        None => file_name(file),
    }
}

/// `node` names the node for one end of a dependency, given that end and the other.
fn graph(dependencies: &[Dependency], node: impl Fn(&SourceFile, &SourceFile) -> String) -> Graph {
    let mut graph = Graph::new();
    for Dependency { user, used, mention } in dependencies {
        let edges = graph.entry(node(user, used)).or_default();
        edges.entry(node(used, user)).or_insert_with(|| {
            let (line, path) = (mention.line, mention.segments.join("::"));
            format!("{}:{line} uses `{path}` of {}", file_name(user), file_name(used))
        });
    }
    graph
}

fn shortest_cycles(graph: &Graph) -> Vec<Cycle> {
    let mut seen = BTreeSet::new();
    let found = graph.keys().filter_map(|start| shortest_cycle(graph, start));
    let distinct = found.filter(|members| seen.insert(BTreeSet::from_iter(members.clone())));
    let with_evidence = |members: Vec<String>| {
        let edges = members.iter().zip(members.iter().cycle().skip(1));
        let evidence = edges.map(|(user, used)| graph[user][used].clone()).collect();
        Cycle { members, evidence }
    };
    distinct.map(with_evidence).collect()
}

/// Searches breadth first, so the first way back to `start` is the shortest.
fn shortest_cycle(graph: &Graph, start: &str) -> Option<Vec<String>> {
    let mut reached = BTreeSet::new();
    let mut ways = VecDeque::from([vec![start.to_owned()]]);
    while let Some(way) = ways.pop_front() {
        for next in graph.get(way.last()?).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                return Some(way);
            }
            if reached.insert(next) {
                ways.push_back(way.iter().chain([next]).cloned().collect());
            }
        }
    }
    None
}
