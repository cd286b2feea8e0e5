//! Counts source lines from the rows of a unit's line table. A row says that code of a line starts at an
//! address. One execution of a line may pass several rows, so in one copy of a function the line's
//! count is that of its busiest row. The copies are then added up.

use std::ops::Range;

use addr2line::gimli::ColumnType;
use itertools::Itertools;

use super::declarations::{Declarations, OpenUnit, Position};
use super::scopes::{Body, CountedCode};

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    position: Position,
    is_statement: bool,
    is_prologue_end: bool,
    is_in_first_column: bool,
}

/// A row that ran. The order of the fields brings those of one line and body together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hit {
    position: Position,
    body: Option<usize>,
    /// The index among the body's scopes, or `None` if no copy of the row's function has the address.
    scope: Option<usize>,
    count: u64,
}

/// Adds the unit's lines and their counts to `declarations`. A broken table is read up to the
/// sequence with its first error.
pub fn count_lines<'a>(
    unit: &OpenUnit<'a>,
    bodies: &[Body],
    code: &CountedCode,
    declarations: &mut Declarations<'a>,
) {
    let Some(program) = unit.unit.line_program.clone() else { return };
    let ranges = bodies.iter().enumerate().flat_map(|(index, body)| {
        body.scopes[0].ranges.iter().map(move |range| (range.clone(), index))
    });
    let ranges = ranges.sorted_by_key(|(range, _)| range.start).collect();
    let (is_from_gcc, hits) = (unit.is_from_gcc, Vec::new());
    let mut counter = Counter { bodies, ranges, code, declarations, is_from_gcc, hits };
    // GCC marks each statement, so its other rows are instructions that it may have moved. LLVM marks
    // only a change of line, and so misses a block that goes on with the line of the block before it.
    let counts_every_row = !is_from_gcc;
    let (mut rows, mut sequence, mut start) = (program.rows(), Vec::<Row>::new(), None);
    while let Ok(Some((_, row))) = rows.next_row() {
        let first = *start.get_or_insert(row.address());
        if row.end_sequence() {
            // A statement with no code can stand at the end, where the instruction is another's.
            sequence.retain(|it| it.address < row.address());
            counter.add_sequence(first, &sequence);
            sequence.clear();
            start = None;
        } else if (row.is_stmt() || counts_every_row)
            && let Some(line) = row.line().and_then(|line| u32::try_from(line.get()).ok())
            && let Some(file) = counter.declarations.file(unit, row.file_index())
        {
            sequence.push(Row {
                address: row.address(),
                position: Position { file, line },
                is_statement: row.is_stmt(),
                is_prologue_end: row.prologue_end(),
                is_in_first_column: matches!(row.column(), ColumnType::Column(it) if it.get() == 1),
            });
        }
    }
    for (index, body) in bodies.iter().enumerate() {
        body.calls.iter().for_each(|&(line, address)| counter.add_row(line, address, Some(index)));
    }
    counter.add_up();
}

struct Counter<'a, 'b> {
    bodies: &'b [Body<'b>],
    /// The addresses of the bodies in order, each with the index of its body.
    ranges: Vec<(Range<u64>, usize)>,
    code: &'b CountedCode<'b>,
    declarations: &'b mut Declarations<'a>,
    is_from_gcc: bool,
    hits: Vec<Hit>,
}

impl Counter<'_, '_> {
    fn add_sequence(&mut self, start: u64, rows: &[Row]) {
        // The sequences of discarded functions start at zero too, so that one must be its body's own.
        let is_own = |body: usize| {
            let function = rows.first().and_then(|it| self.declarations.at_or_before(it.position));
            function == Some(self.bodies[body].scopes[0].declaration.position)
        };
        if !self.code.holds(start) || start == 0 && !self.body_at(0).is_some_and(is_own) {
            return;
        }
        let mut rest = rows;
        while let Some(first) = rest.first() {
            let body = self.body_at(first.address);
            let length = rest.iter().take_while(|it| self.body_at(it.address) == body).count();
            let (rows, later) = rest.split_at(length);
            let statements = body.map_or(rows, |it| self.without_braces(&self.bodies[it], rows));
            statements.iter().for_each(|row| self.add_row(row.position, row.address, body));
            rest = later;
        }
    }

    fn body_at(&self, address: u64) -> Option<usize> {
        let after = self.ranges.partition_point(|(range, _)| range.start <= address);
        let (range, body) = self.ranges[..after].last()?;
        range.contains(&address).then_some(*body)
    }

    /// Leaves out the rows of a function's braces that gcov does not count. The prologue is on the
    /// opening brace, but counts as an entry on the line of the name. The epilogue of a function
    /// with a value is on the closing brace, but belongs to the `return`.
    fn without_braces<'r>(&self, body: &Body, mut rows: &'r [Row]) -> &'r [Row] {
        let (declaration, start) = (body.scopes[0].declaration, body.scopes[0].ranges[0].start);
        let is_own =
            |row: &Row| self.declarations.at_or_before(row.position) == Some(declaration.position);
        // Any rows before the brace's are statements with no code that end the previous function.
        let mut at_start = rows.iter().take_while(|it| it.address == start && !it.is_prologue_end);
        if let Some(brace) = at_start.position(is_own) {
            let prologue = rows[brace + 1..].iter();
            let prologue = prologue.take_while(|it| !it.is_statement && !it.is_prologue_end);
            rows = &rows[brace + 1 + prologue.count()..];
        }
        while let [statements @ .., last] = rows
            && declaration.returns_value
            && last.is_in_first_column
            && last.position != declaration.position
            && is_own(last)
        {
            rows = statements;
        }
        rows
    }

    fn add_row(&mut self, position: Position, address: u64, body: Option<usize>) {
        let may_have_run = body.is_none_or(|it| self.bodies[it].has_run);
        let count = if may_have_run { self.code.count_at(address) } else { 0 };
        if count == 0 {
            return self.declarations.add_to_line(position, 0);
        }
        // The innermost scope may be another function's, since rows of several can share an address.
        let function = self.declarations.at_or_before(position);
        let scopes = body.map_or(&[][..], |it| &self.bodies[it].scopes);
        let scope = scopes.iter().rposition(|scope| {
            Some(scope.declaration.position) == function
                && scope.ranges.iter().any(|range| range.contains(&address))
        });
        // GCC has rows outside a function's ranges, as for one that it emptied or merged with its twin.
        // Such a row of LLVM's is of a macro, and only happens to follow the function.
        let owner = match scope {
            Some(scope) => Some(scopes[scope].declaration.function),
            None if self.is_from_gcc => {
                function.and_then(|it| self.declarations.only_function_at(it))
            }
            None => None,
        };
        if let Some(owner) = owner {
            let owner = self.declarations.count_of(owner);
            owner.has_run = true;
            // The twin keeps its symbol and its code, though its DWARF has no addresses.
            if body.is_none() && function == Some(position) && self.code.starts_symbol(address) {
                owner.entries = owner.entries.max(self.code.entries_at(address));
            }
        }
        self.hits.push(Hit { position, body, scope, count });
    }

    fn add_up(mut self) {
        self.hits.sort_unstable();
        for hits in self.hits.chunk_by(|a, b| (a.position, a.body) == (b.position, b.body)) {
            let busiest = hits.chunk_by(|a, b| a.scope == b.scope).filter_map(<[_]>::last);
            // A row outside every copy may repeat what a copy has counted, so it is not added.
            let (mut of_copies, mut outside) = (0_u64, 0);
            for hit in busiest {
                match hit.scope {
                    Some(_) => of_copies = of_copies.saturating_add(hit.count),
                    None => outside = hit.count,
                }
            }
            self.declarations.add_to_line(hits[0].position, of_copies.max(outside));
        }
    }
}
