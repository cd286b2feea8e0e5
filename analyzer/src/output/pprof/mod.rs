//! Writes `profile.pb.gz`, the whole run for pprof. Each event is a sample type, and the phase, the
//! vCPU and the privilege level are labels.

mod messages;

use prost::Message;

use crate::model::Site;
use crate::output::run_profiles::RunProfiles;
use crate::output::viewers::is_measure;
use crate::query::{Profile, SampleKey, Selection, View};
use crate::support::{Table, gzip, insert, intern};
use messages::{Function, Label, Line, Location, Mapping, Sample, ValueType};

pub fn gzipped(profiles: &RunProfiles) -> Vec<u8> {
    gzip(&message(profiles).encode_to_vec(), 1)
}

/// The tables that all events share. Entries have an id of zero until the tables are written, and
/// then their position from 1. The first string must be the empty one.
#[derive(Default)]
struct Tables {
    strings: Table<String>,
    functions: Table<Function>,
    locations: Table<Location>,
}

/// Builds the profile. A sample's first value is the number of samples of the report's own event. One
/// weight for each event follows.
fn message(profiles: &RunProfiles) -> messages::Profile {
    let (shown, mut tables) = (profiles.profile, Tables::default());
    tables.string("");
    let mut sample_type = vec![tables.value_type("samples", "count")];
    let (mut sample, mut comment) = (Vec::new(), Table::default());
    for (index, profile) in profiles.events().enumerate() {
        let unit = profile.unit();
        let name = if profiles.others.is_empty() { unit } else { profile.event_name() };
        // pprof gets the unit of a time or a size, and of a modelled event whose name does not show it.
        // Every other weight is a plain count.
        let keeps_unit = is_measure(unit) || name != unit && profile.event().kind.is_modelled();
        sample_type.push(tables.value_type(name, if keeps_unit { unit } else { "count" }));
        comment.extend(profile.warnings().iter().map(|warning| tables.string(warning)));

        let view = profile.view(Selection::Whole);
        let mut locations = vec![None; profile.sites.all().len()];
        for &(key, amount) in &view.samples {
            let mut value = vec![0; 2 + profiles.others.len()];
            (value[0], value[1 + index]) =
                (if index == 0 { amount.samples } else { 0 }, amount.weight);
            let location_id = tables.stack(&view, key, &mut locations);
            sample.push(Sample { location_id, value, label: tables.labels(key) });
        }
    }
    let end_micros = profiles.events().map(|profile| profile.timeline.end_micros()).max();
    messages::Profile {
        mapping: tables.mappings(shown),
        location: (1..).zip(tables.locations).map(|(id, it)| Location { id, ..it }).collect(),
        function: (1..).zip(tables.functions).map(|(id, it)| Function { id, ..it }).collect(),
        period_type: Some(ValueType { ..sample_type[1] }),
        default_sample_type: sample_type[1].kind,
        period: shown.event().period,
        duration_nanos: end_micros.unwrap_or(0).saturating_mul(1000),
        comment: comment.into_iter().collect(),
        string_table: tables.strings.into_iter().collect(),
        sample,
        sample_type,
    }
}

impl Tables {
    fn string(&mut self, text: &str) -> u64 {
        intern(&mut self.strings, text).into()
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> ValueType {
        ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    /// A stack's location ids, leaf first. `known` caches the id of each site, which is a code address
    /// with its inlined frames.
    fn stack(&mut self, view: &View, key: SampleKey, known: &mut [Option<u64>]) -> Vec<u64> {
        let profile = view.profile;
        let sites = profile.sites_of(key.stack).iter().rev();
        let id = |&site: &u32| {
            *known[site as usize].get_or_insert_with(|| self.site(profile, profile.sites.get(site)))
        };
        let mut ids: Vec<_> = sites.map(id).collect();
        ids.extend(view.group(key).map(|name| {
            let line = vec![self.line(&name, "", 0)];
            self.location(Location { line, ..Location::default() })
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
            self.line(profile.sites.label(frame.function), file, line)
        });
        let line = lines.collect();
        let (mapping_id, address) =
            site.code.map_or((0, 0), |(module, address)| (u64::from(module) + 1, address.0));
        self.location(Location { id: 0, mapping_id, address, line })
    }

    fn location(&mut self, location: Location) -> u64 {
        u64::from(insert(&mut self.locations, location)) + 1
    }

    fn line(&mut self, name: &str, file: &str, line: u32) -> Line {
        let function = Function { id: 0, name: self.string(name), filename: self.string(file) };
        let function_id = u64::from(insert(&mut self.functions, function)) + 1;
        Line { function_id, line: line.into() }
    }

    /// A mapping for each ELF. Each is marked as symbolized, or else pprof would look for the ELF itself.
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
