//! `profile.pb.gz`: the whole run for pprof, with phase, vCPU and mode as labels.

mod messages;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::FxBuildHasher;

use crate::profile::{Amount, SampleKey, SiteId};
use crate::{Profile, Selection, View};
use messages::{Function, Label, Line, Location, Mapping, Sample, ValueType};

pub fn gzipped(profile: &Profile) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let written = encoder.write_all(&message(profile).encode_to_vec());
    written.and_then(|()| encoder.finish()).expect("written to memory")
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    Site(SiteId),
    /// A root frame, by the index of its name.
    Group(u64),
}

/// pprof's ids count from 1, and its strings from an empty one.
#[derive(Default)]
struct Tables {
    strings: IndexSet<String, FxBuildHasher>,
    /// Name and file.
    functions: IndexSet<(u64, u64), FxBuildHasher>,
    places: IndexSet<Place, FxBuildHasher>,
}

fn message(profile: &Profile) -> messages::Profile {
    let view = profile.view(Selection::Whole);
    let mut tables = Tables::default();
    tables.string("");
    let sample = view.samples.iter().map(|&(key, n)| tables.sample(&view, key, n)).collect();
    let places = std::mem::take(&mut tables.places);
    let location = (1..).zip(places).map(|(id, place)| tables.location(profile, id, place));
    let location = location.collect();
    let function = (1..).zip(&tables.functions);
    let function = function.map(|(id, &(name, filename))| Function { id, name, filename });
    let unit = profile.unit();
    let measure = if super::MEASURED_UNITS.contains(&unit) { unit } else { "count" };
    messages::Profile {
        function: function.collect(),
        sample,
        location,
        mapping: tables.mappings(profile),
        sample_type: vec![tables.value_type("samples", "count"), tables.value_type(unit, measure)],
        period_type: Some(tables.value_type(unit, measure)),
        period: profile.header.settings.period,
        duration_nanos: profile.timeline.end_micros().saturating_mul(1000),
        comment: profile.warnings().iter().map(|warning| tables.string(warning)).collect(),
        string_table: tables.strings.into_iter().collect(),
    }
}

impl Tables {
    fn string(&mut self, text: &str) -> u64 {
        let known = self.strings.get_index_of(text);
        known.unwrap_or_else(|| self.strings.insert_full(text.into()).0) as u64
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> ValueType {
        ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    fn sample(&mut self, view: &View, key: SampleKey, amount: Amount) -> Sample {
        let group = view.group(key).map(|name| Place::Group(self.string(&name)));
        let sites = view.profile.stacks[key.stack as usize].sites.iter().rev();
        let places = sites.map(|&site| Place::Site(site)).chain(group);
        let location_id = places.map(|place| self.places.insert_full(place).0 as u64 + 1).collect();
        let cpu = key.cpu.map_or("unknown".into(), |cpu| cpu.to_string());
        let labels = [("phase", key.phase.name()), ("cpu", &cpu), ("mode", key.mode.name())];
        let label =
            labels.map(|(key, text)| Label { key: self.string(key), text: self.string(text) });
        Sample { location_id, value: vec![amount.samples, amount.weight], label: label.into() }
    }

    fn location(&mut self, profile: &Profile, id: u64, place: Place) -> Location {
        let sites = &profile.sites;
        let site = match place {
            Place::Site(site) => sites.get(site),
            Place::Group(name) => {
                return Location { id, line: vec![self.line(name, 0, 0)], ..Location::default() };
            }
        };
        let lines = site.frames.iter().rev().map(|frame| {
            let (file, line) =
                frame.source.map_or(("", 0), |(file, line)| (sites.file(file), line));
            let (name, file) = (self.string(sites.label(frame.function)), self.string(file));
            self.line(name, file, line)
        });
        let (mapping_id, address) =
            site.code.map_or((0, 0), |(module, address)| (u64::from(module) + 1, address));
        Location { id, mapping_id, address, line: lines.collect() }
    }

    fn line(&mut self, name: u64, file: u64, line: u32) -> Line {
        Line {
            function_id: self.functions.insert_full((name, file)).0 as u64 + 1,
            line: line.into(),
        }
    }

    /// Each says that it is fully named, or pprof would look for the ELF and name it again.
    fn mappings(&mut self, profile: &Profile) -> Vec<Mapping> {
        let mappings = (1..).zip(&profile.images).map(|(id, image)| Mapping {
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
