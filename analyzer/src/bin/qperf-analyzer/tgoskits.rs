//! Translates the command line and the recordings of an earlier qperf, which is part of tgoskits.
//!
//! Version 3 of its `qperf.bin` has no header. Each record is elapsed_ns, pc, sp, fp, cpu, a
//! callchain byte and a list of addresses, in bincode 2's variable-length integers.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::Path;

use qperf_binary::{Binary, ElfArgument};
use qperf_format::address::{Location, ModuleId, Placement, ReturnAddress, RunningAddress};
use qperf_format::event::{Event, EventKind};
use qperf_format::recording::{
    Header, MAGIC, Map, Module, Moment, Sample, SampleEncoder, Summary, Value, WalkEnd,
};
use qperf_format::settings::{Callchain, MAX_DEPTH, NEWEST_API, Settings};
use tempfile::NamedTempFile;

use crate::io::{Failure, warn};

const CHUNK_BYTES: usize = 64 << 10;
/// A record's first address is its pc, possibly in another mapping of the same page.
const PAGE_BYTES: u64 = 4096;
/// The two values of the callchain byte.
const LEAF_ONLY: u8 = 0;
const FRAME_POINTERS: u8 = 1;

/// Inserts `resolve` before a leading `--elf`, since tgoskits' analyzer has no subcommands.
pub fn translate(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.get(1).is_some_and(|first| first == "-e" || first == "--elf") {
        arguments.insert(1, "resolve".into());
    }
    arguments
}

/// Converts the file to a temporary qperf recording. Returns `None` if the file is not from tgoskits.
pub fn convert(path: &Path, elfs: &[ElfArgument]) -> Result<Option<NamedTempFile>, Failure> {
    let Ok(mut input) = File::open(path).map(BufReader::new) else { return Ok(None) };
    if input.fill_buf().is_ok_and(|start| start.starts_with(MAGIC)) {
        return Ok(None);
    }
    let Ok(Some(first)) = read_record(&mut input) else { return Ok(None) };
    let binaries = Binary::open_all(elfs)?;
    let code: Vec<_> =
        binaries.iter().map(|(binary, offset)| (binary.sections(), *offset)).collect();
    // The file does not say where an ELF ran, so use `@ADDR`, or else the linked or the load address.
    let locate = |RunningAddress(address)| {
        let found = code.iter().zip(0..).find_map(|((sections, stated), module)| {
            sections.iter().find_map(|section| {
                let moved = stated.map(|offset| section.address.wrapping_add(offset));
                let starts = moved.map_or([section.address, section.load_address], |it| [it; 2]);
                let mut distances = starts.into_iter().map(|start| address.wrapping_sub(start));
                let distance = distances.find(|&distance| distance < section.bytes.len() as u64)?;
                Some(Location::new(Some(ModuleId(module)), section.address + distance))
            })
        });
        found.unwrap_or(Location::new(None, address))
    };

    let mut output = NamedTempFile::new()?;
    output.write_all(&start(&binaries))?;
    let (mut encoder, mut summary) = (SampleEncoder::default(), Summary::default());
    let (mut next, mut count, mut seen) = (Some(first), 0_u64, vec![false; binaries.len()]);
    while let Some(mut sample) = next {
        for frame in &mut sample.stack {
            if let Location::Unknown(address) = *frame {
                *frame = locate(address);
            }
        }
        for module in sample.stack.iter().filter_map(|frame| frame.module()) {
            if !std::mem::replace(&mut seen[module.0 as usize], true) {
                let offset = code[module.0 as usize].1.unwrap_or(0);
                let placement = Placement { module, offset };
                output.write_all(Map::in_any_address_space(placement).chunk().bytes())?;
            }
        }
        summary.micros = summary.micros.max(sample.moment.micros);
        encoder.push(&sample);
        count += 1;
        next = read_record(&mut input).unwrap_or_else(|_| {
            warn(&format!("{} is truncated or damaged after {count} sample(s)", path.display()));
            None
        });
        if next.is_none() || encoder.byte_count() > CHUNK_BYTES {
            encoder.take().map_or(Ok(()), |(chunk, _)| output.write_all(chunk.bytes()))?;
        }
    }
    output.write_all(summary.chunk().bytes())?;
    Ok(Some(output))
}

/// The start of the converted recording: its header, and a record for each module.
fn start(binaries: &[(Binary, Option<u64>)]) -> Vec<u8> {
    let settings = Settings {
        arch: binaries[0].0.arch(),
        events: vec![Event::new(EventKind::Foreign, 1)],
        callchain: Callchain::FramePointer,
        max_depth: MAX_DEPTH,
        marked_functions: Vec::new(),
        markers: Vec::new(),
        ignored: Vec::new(),
        timing: None,
        cache: None,
        only: None,
        memory: None,
    };
    let mut bytes = Header { settings, plugin_api: NEWEST_API }.bytes();
    for (&(ref binary, fixed_offset), id) in binaries.iter().zip((0..).map(ModuleId)) {
        let (name, identity) = (binary.name(), binary.identity());
        let module = Module { id, name, identity, fixed_offset, role: Default::default() };
        bytes.extend(module.chunk().bytes());
    }
    bytes
}

/// Reads a record as a sample whose addresses are in no module yet. `None` means the end of the file.
fn read_record(input: &mut impl BufRead) -> io::Result<Option<Sample>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (elapsed_ns, pc, _sp, _fp) =
        (varint(input)?, varint(input)?, varint(input)?, varint(input)?);
    let cpu = u32::try_from(varint(input)?).map_err(|_| ErrorKind::InvalidData)?;
    let ([callchain], depth) = (bytes(input)?, varint(input)?);
    if callchain > FRAME_POINTERS || !(1..=u64::from(MAX_DEPTH)).contains(&depth) {
        return Err(ErrorKind::InvalidData.into());
    }
    let addresses = (0..depth).map(|_| varint(input)).collect::<io::Result<Vec<_>>>()?;
    // The file has no header, so only this check tells a record from another file, such as an ELF.
    if addresses[0] % PAGE_BYTES != pc % PAGE_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let callers = addresses[1..].iter().filter(|&&address| address != 0 && address != u64::MAX);
    let calls = callers.map(|&address| ReturnAddress(address).call());
    let stack = [RunningAddress(addresses[0])].into_iter().chain(calls);
    Ok(Some(Sample {
        moment: Moment { micros: elapsed_ns / 1000, ..Moment::default() },
        cpu: Some(cpu),
        values: vec![Value { event: 0, weight: 1 }],
        end: if callchain == LEAF_ONLY { WalkEnd::NotWalked } else { WalkEnd::Root },
        stack: stack.map(Location::Unknown).collect(),
        ..Sample::default()
    }))
}

fn varint(input: &mut impl Read) -> io::Result<u64> {
    Ok(match bytes(input)? {
        [small @ 0..=250] => small.into(),
        [251] => u16::from_le_bytes(bytes(input)?).into(),
        [252] => u32::from_le_bytes(bytes(input)?).into(),
        [253] => u64::from_le_bytes(bytes(input)?),
        _ => return Err(ErrorKind::InvalidData.into()),
    })
}

fn bytes<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const WALKED: &[u8] = &[
        251, 0xd0, 0x07, // 2,000 ns
        252, 0x10, 0, 0x20, 0x80, // pc
        7, 8, 3, 1, // sp, fp, cpu, callchain
        3, // addresses
        252, 0x10, 0, 0x20, 0x80, //
        253, 4, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, //
        0,
    ];

    #[test]
    fn a_record_becomes_a_sample_whose_callers_point_into_their_calls() {
        let mut input = WALKED;
        let sample = read_record(&mut input).unwrap().unwrap();
        let addresses: Vec<_> = sample.stack.iter().map(|frame| frame.bits()).collect();
        assert_eq!(addresses, [0x8020_0010, 0xffff_ffff_0000_0003]);
        assert_eq!((sample.moment.micros, sample.cpu), (2, Some(3)));
        assert!(read_record(&mut input).unwrap().is_none());
    }

    proptest! {
        #[test]
        fn damage_gives_an_error_or_records_within_the_limits(
            changes in vec((0..3 * WALKED.len(), prop_oneof![any::<u8>(), 250..=255_u8]), 1..6),
        ) {
            let mut file = WALKED.repeat(3);
            changes.into_iter().for_each(|(index, byte)| file[index] = byte);
            let mut input = &file[..];
            while let Ok(Some(sample)) = read_record(&mut input) {
                prop_assert!((1..=MAX_DEPTH as usize).contains(&sample.stack.len()));
            }
        }
    }

    #[test]
    fn a_truncated_record_or_another_file_is_an_error() {
        for length in 1..WALKED.len() {
            assert!(read_record(&mut &WALKED[..length]).is_err());
        }
        for other in [&b"main;work 100\n"[..], &[0; 64], b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"] {
            assert!(read_record(&mut &other[..]).is_err());
        }
    }
}
