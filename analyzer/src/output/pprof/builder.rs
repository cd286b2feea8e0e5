//! Fills pprof's tables from the profiles of a run's events.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::messages::{self, Function, Label, Line, Location, Mapping, Sample, ValueType};
use crate::model::Site;
use crate::output::subject::Subject;
use crate::output::viewers::is_measure;
use crate::query::{Profile, SampleKey, Selection, View};
use crate::support::intern;

pub fn gzipped(subject: &Subject) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let written = encoder.write_all(&message(subject).encode_to_vec());
    written.and_then(|()| encoder.finish()).expect("written to memory")
}

/// A location without its id. Events share those that are equal.
#[derive(PartialEq, Eq, Hash)]
struct Place {
    mapping_id: u64,
    address: u64,
    /// A function's id and a line number, the innermost first.
    lines: Vec<(u64, u64)>,
}

/// pprof's ids count from 1, and its strings from an empty one.
#[derive(Default)]
struct Tables {
    strings: IndexSet<String, FxBuildHasher>,
    /// Name and file.
    functions: IndexSet<(u64, u64), FxBuildHasher>,
    places: IndexSet<Place, FxBuildHasher>,
}

/// The first value of a sample is its number of samples of the shown event. A weight for each event
/// follows.
fn message(subject: &Subject) -> messages::Profile {
    let (shown, mut tables) = (subject.profile, Tables::default());
    tables.string("");
    let mut sample_type = vec![tables.value_type("samples", "count")];
    let (mut sample, mut comment) = (Vec::new(), IndexSet::<_, FxBuildHasher>::default());
    for (index, profile) in subject.events().enumerate() {
        let unit = profile.unit();
        let name = if subject.others.is_empty() { unit } else { profile.event_name() };
        let is_shown = is_measure(unit) || name != unit && profile.event().kind.is_modelled();
        sample_type.push(tables.value_type(name, if is_shown { unit } else { "count" }));
        comment.extend(profile.warnings().iter().map(|warning| tables.string(warning)));

        let view = profile.view(Selection::Whole);
        let mut locations = vec![None; profile.sites.all().len()];
        for &(key, amount) in &view.samples {
            let mut value = vec![0; 2 + subject.others.len()];
            (value[0], value[1 + index]) =
                (if index == 0 { amount.samples } else { 0 }, amount.weight);
            let location_id = tables.stack(&view, key, &mut locations);
            sample.push(Sample { location_id, value, label: tables.labels(key) });
        }
    }
    let end_micros = subject.events().map(|profile| profile.timeline.end_micros()).max();
    let function = (1..).zip(&tables.functions);
    let function =
        function.map(|(id, &(name, filename))| Function { id, name, filename }).collect();
    messages::Profile {
        mapping: tables.mappings(shown),
        location: (1..).zip(tables.places).map(location).collect(),
        period_type: Some(ValueType { ..sample_type[1] }),
        default_sample_type: sample_type[1].kind,
        period: shown.event().period,
        duration_nanos: end_micros.unwrap_or(0).saturating_mul(1000),
        comment: comment.into_iter().collect(),
        string_table: tables.strings.into_iter().collect(),
        function,
        sample,
        sample_type,
    }
}

fn location((id, Place { mapping_id, address, lines }): (u64, Place)) -> Location {
    let line = lines.into_iter().map(|(function_id, line)| Line { function_id, line });
    Location { id, mapping_id, address, line: line.collect() }
}

impl Tables {
    fn string(&mut self, text: &str) -> u64 {
        intern(&mut self.strings, text).into()
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> ValueType {
        ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    /// Location ids, leaf first. `known` has the id of each of the profile's sites that was seen.
    fn stack(&mut self, view: &View, key: SampleKey, known: &mut [Option<u64>]) -> Vec<u64> {
        let profile = view.profile;
        let sites = profile.stacks[key.stack as usize].sites.iter().rev();
        let id = |&site: &u32| {
            *known[site as usize].get_or_insert_with(|| self.site(profile, profile.sites.get(site)))
        };
        let mut ids: Vec<_> = sites.map(id).collect();
        ids.extend(view.group(key).map(|name| {
            let lines = vec![(self.function(&name, ""), 0)];
            self.place(Place { mapping_id: 0, address: 0, lines })
        }));
        ids
    }

    fn labels(&mut self, key: SampleKey) -> Vec<Label> {
        let cpu = key.cpu.map_or("unknown".into(), |cpu| cpu.to_string());
        let labels = [("phase", key.phase.name()), ("cpu", &cpu), ("mode", key.mode.name())];
        labels.map(|(key, text)| Label { key: self.string(key), text: self.string(text) }).into()
    }

    fn site(&mut self, profile: &Profile, site: &Site) -> u64 {
        let lines = site.frames.iter().rev().map(|frame| {
            let (file, line) = frame.source.map_or(("", 0), |(file, n)| (profile.file(file), n));
            (self.function(profile.sites.label(frame.function), file), line.into())
        });
        let lines = lines.collect();
        let (mapping_id, address) =
            site.code.map_or((0, 0), |(module, address)| (u64::from(module) + 1, address.0));
        self.place(Place { mapping_id, address, lines })
    }

    fn place(&mut self, place: Place) -> u64 {
        self.places.insert_full(place).0 as u64 + 1
    }

    fn function(&mut self, name: &str, file: &str) -> u64 {
        let function = (self.string(name), self.string(file));
        self.functions.insert_full(function).0 as u64 + 1
    }

    /// Each mapping says that it is fully named, or pprof would look for the ELF and name it again.
    fn mappings(&mut self, profile: &Profile) -> Vec<Mapping> {
        let mappings = (1..).zip(&profile.model.images).map(|(id, image)| Mapping {
            id,
            memory_start: image.code.start,
            memory_limit: image.code.end,
            filename: self.string(&image.name),
            build_id: self.string(image.build_id.as_deref().unwrap_or_default()),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        });
        mappings.collect()
    }
}
