//! Reads an ELF's build attributes, in which the toolchain says which processor the code is for.

use addr2line::gimli::{EndianSlice, LittleEndian, Reader};

/// Whether `.ARM.attributes` names the A or the R profile, or Arm code from before the profiles.
pub fn is_for_arm_code(section: &[u8]) -> bool {
    const PROFILE: u64 = 7;
    const USES_ARM_CODE: u64 = 8;
    match arm_attribute(section, PROFILE) {
        Some(profile @ 1..) => profile != u64::from(b'M'),
        _ => arm_attribute(section, USES_ARM_CODE) == Some(1),
    }
}

/// The value of a numeric attribute of the whole file. Attributes are sorted by tag, and those
/// before `wanted` are numbers, or strings for the tags 4, 5 and 67.
fn arm_attribute(section: &[u8], wanted: u64) -> Option<u64> {
    let tags = section.get(5..)?.strip_prefix(b"aeabi\0\x01")?.get(4..)?;
    let mut tags = EndianSlice::new(tags, LittleEndian);
    loop {
        match tags.read_uleb128().ok()? {
            tag if tag == wanted => return tags.read_uleb128().ok(),
            4 | 5 | 67 => _ = tags.read_null_terminated_slice().ok()?,
            tag if tag < wanted => _ = tags.read_uleb128().ok()?,
            _ => return None,
        }
    }
}
