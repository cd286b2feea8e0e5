//! Reads `profile.pb.gz`. The messages have only the fields of pprof's format that are pinned.

use std::collections::BTreeMap;
use std::io::Read;

use flate2::read::GzDecoder;
use prost::Message;

const RELEASED_LABELS: [&str; 3] = ["phase", "cpu", "mode"];

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<TextPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, required, tag = "11")]
    period_type: TextPair,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

/// A value's type and unit, or a label's key and text.
#[derive(Message)]
struct TextPair {
    #[prost(uint64, tag = "1")]
    first: u64,
    #[prost(uint64, tag = "2")]
    second: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<TextPair>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    number: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// The header's facts, then the values of each labelled stack, then those of each location.
pub fn decode(gzipped: &[u8]) -> String {
    let mut bytes = Vec::new();
    GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
    let profile = Profile::decode(&bytes[..]).unwrap();

    let (mut by_stack, mut by_location) = (Sums::new(), Sums::new());
    for sample in &profile.samples {
        add(&mut by_stack, profile.labelled_stack(sample), &sample.values);
        for &id in &sample.locations {
            add(&mut by_location, profile.describe(profile.location(id)), &sample.values);
        }
    }
    let sums = by_stack.iter().chain(&by_location);
    profile.header() + &sums.map(|(key, values)| format!("{key} {values:?}\n")).collect::<String>()
}

type Sums = BTreeMap<String, Vec<u64>>;

fn add(sums: &mut Sums, key: String, values: &[u64]) {
    let sums = sums.entry(key).or_insert_with(|| vec![0; values.len()]);
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

impl Profile {
    fn text(&self, index: u64) -> &str {
        &self.strings[index as usize]
    }

    fn location(&self, id: u64) -> &Location {
        self.locations.iter().find(|location| location.id == id).unwrap()
    }

    fn function(&self, line: &Line) -> &Function {
        self.functions.iter().find(|function| function.id == line.function).unwrap()
    }

    fn header(&self) -> String {
        let pair =
            |pair: &TextPair| format!("{}/{}", self.text(pair.first), self.text(pair.second));
        let types: Vec<_> = self.sample_types.iter().map(pair).collect();
        let (period, unit, nanos) = (self.period, pair(&self.period_type), self.duration_nanos);
        let mut lines = vec![format!("{}, every {period} {unit}, {nanos} ns\n", types.join(" "))];
        lines.extend(self.comments.iter().map(|&comment| format!("# {}\n", self.text(comment))));
        lines.extend(self.mappings.iter().map(|Mapping { start, limit, file, .. }| {
            format!("{} at {start:#x}..{limit:#x}\n", self.text(*file))
        }));
        lines.concat()
    }

    fn labelled_stack(&self, sample: &Sample) -> String {
        let labels = RELEASED_LABELS.map(|key| {
            let label = sample.labels.iter().find(|label| self.text(label.first) == key);
            label.map_or("(no label)", |label| self.text(label.second))
        });
        let lines = sample.locations.iter().flat_map(|&id| &self.location(id).lines);
        let names: Vec<_> = lines.rev().map(|line| self.text(self.function(line).name)).collect();
        format!("{} {}", labels.join(" "), names.join(";"))
    }

    fn describe(&self, location: &Location) -> String {
        let mapping = self.mappings.iter().find(|mapping| mapping.id == location.mapping);
        let file = mapping.map_or("(no mapping)", |mapping| self.text(mapping.file));
        let lines = location.lines.iter().map(|line| {
            let Function { name, file, .. } = *self.function(line);
            format!(" {} {}:{}", self.text(name), self.text(file), line.number)
        });
        format!("{file} {:#x}{}", location.address, lines.collect::<String>())
    }
}
