//! The tables on memory that the terminal, `report.md` and the page all show.

use itertools::Itertools;
use serde::Serialize;

use super::files::graph_name;
use crate::output::escape::code;
use crate::query::Profile;
use crate::raw::LiveBlocks;
use crate::support::{grouped, printable, text_columns};

/// How much of each table an output has room for.
#[derive(Clone, Copy)]
pub struct Room {
    pub rows: usize,
    pub frames: usize,
}

/// Its first columns are figures, and its last ones are text.
#[derive(Serialize)]
pub struct Table {
    headings: Vec<String>,
    figures: usize,
    rows: Vec<Vec<String>>,
    /// The flame graph beside the reports that has the same blocks.
    graph: Option<String>,
}

impl Table {
    fn new(figures: &[&str], texts: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let headings = figures.iter().chain(texts).map(|it| it.to_string()).collect();
        Self { headings, figures: figures.len(), rows: rows.collect(), graph: None }
    }
}

/// The tables that have rows. The one of sizes comes last.
pub fn tables(profile: &Profile, Room { rows, frames }: Room) -> Vec<Table> {
    let bytes = |it: &LiveBlocks| grouped(it.total.bytes.max(0).unsigned_abs());
    let stacks = profile.stack_depths().into_iter().take(rows).map(|it| {
        let margin = it
            .margin
            .map(|it| format!("{}{}", if it < 0 { "-" } else { "" }, grouped(it.unsigned_abs())));
        let [size, margin] = [it.size.map(grouped), margin].map(|it| it.unwrap_or("-".into()));
        vec![grouped(it.bytes), size, margin, it.label.clone(), it.path(frames)]
    });
    let phases = profile.heap_uses(false).into_iter().take(rows.max(3));
    let phases = phases.map(|it| {
        vec![bytes(&it.blocks.peak), bytes(&it.blocks.end), bytes(&it.blocks.left), it.name]
    });
    let mut all = vec![
        Table::new(&["bytes", "size", "margin"], &["stack", "at its deepest"], stacks),
        Table::new(&["peak", "end", "leaks"], &["bytes on the heap"], phases),
    ];
    if let Some(main) = profile.main_heap_use() {
        let subjects = [
            ("peak", "live at the peak of", &main.blocks.peak),
            ("leaks", "likely leaks of", &main.blocks.left),
        ];
        all.extend(subjects.map(|(moment, subject, blocks)| {
            let largest = profile.allocation_sites(blocks, frames).into_iter().take(rows);
            let largest =
                largest.map(|(path, [count, bytes])| vec![grouped(bytes), grouped(count), path]);
            let table = Table::new(
                &["bytes", "blocks"],
                &[&format!("{subject} the {}", main.name)],
                largest,
            );
            Table { graph: Some(graph_name(&main.name, moment)), ..table }
        }));
    }
    let sizes = profile.sized_images().take(rows);
    let sizes = sizes
        .map(|(image, it)| vec![grouped(it.flash), grouped(it.ram), printable(&image.name).into()]);
    all.push(Table::new(&["flash", "RAM"], &["bytes in"], sizes));
    all.retain(|table| !table.rows.is_empty());
    all
}

/// Without `--memory` there are only sizes, of which the first file's is enough here.
pub fn terminal(profile: &Profile) -> String {
    let memory = profile.settings().memory.as_ref();
    let room = Room { rows: memory.map_or(1, |_| profile.options().top), frames: 4 };
    let table =
        |it: Table| text_columns([it.headings].into_iter().chain(it.rows).collect(), it.figures);
    let has_no_heap = memory.is_some_and(|it| it.allocators.is_empty() && it.refusal.is_none());
    let note =
        has_no_heap.then_some("\nno allocator was followed; if the guest has a heap, name its functions with --allocator\n");
    tables(profile, room).into_iter().map(table).collect::<String>() + note.unwrap_or_default()
}

pub fn markdown(profile: &Profile) -> Vec<String> {
    let tables = tables(profile, Room { rows: profile.options().top, frames: 12 });
    let mut lines = Vec::from_iter(tables.first().map(|_| "\n## Memory".into()));
    for Table { headings, figures, rows, .. } in tables {
        let rule = (0..headings.len())
            .map(|column| if column < figures { "--:" } else { "---" })
            .join("|");
        lines.push(format!("\n| {} |\n|{rule}|", headings.join(" | ")));
        lines.extend(rows.iter().map(|row| {
            let (figures, texts) = row.split_at(figures);
            format!(
                "| {} |",
                figures.iter().cloned().chain(texts.iter().map(|it| code(it))).join(" | ")
            )
        }));
    }
    lines
}
