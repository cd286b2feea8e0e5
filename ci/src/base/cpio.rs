//! Writes the "newc" cpio archives that Linux unpacks as an initramfs.
//!
//! Times and owners are zero, so equal contents give equal bytes.

const DIRECTORY: usize = 0o040_755;
const EXECUTABLE: usize = 0o100_755;
const SYMLINK: usize = 0o120_777;
const CHARACTER_DEVICE: usize = 0o020_600;

#[derive(Default)]
pub(crate) struct Archive {
    bytes: Vec<u8>,
    entries: usize,
}

impl Archive {
    pub fn directory(&mut self, name: &str) {
        self.entry(name, DIRECTORY, (0, 0), &[]);
    }

    pub fn executable(&mut self, name: &str, contents: &[u8]) {
        self.entry(name, EXECUTABLE, (0, 0), contents);
    }

    pub fn symlink(&mut self, name: &str, target: &str) {
        self.entry(name, SYMLINK, (0, 0), target.as_bytes());
    }

    pub fn character_device(&mut self, name: &str, major: usize, minor: usize) {
        self.entry(name, CHARACTER_DEVICE, (major, minor), &[]);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.entry("TRAILER!!!", 0, (0, 0), &[]);
        self.bytes
    }

    fn entry(&mut self, name: &str, mode: usize, (major, minor): (usize, usize), data: &[u8]) {
        self.entries += 1;
        let (inode, links, size, name_size) = (self.entries, 1, data.len(), name.len() + 1);
        // The zeros are the owner, group, time, containing device and checksum.
        let header = [inode, mode, 0, 0, links, 0, size, 0, 0, major, minor, name_size, 0];
        let header = header.map(|number| format!("{number:08x}")).concat();
        self.append_padded(format!("070701{header}{name}\0").as_bytes());
        self.append_padded(data);
    }

    fn append_padded(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_contents_are_padded_to_four_bytes() {
        let mut archive = Archive::default();
        archive.executable("init", b"hello");
        let text = String::from_utf8(archive.finish()).unwrap();
        let (header, rest) = text.split_at(110);
        assert_eq!(&header[..22], "07070100000001000081ed");
        assert_eq!((&header[54..62], &header[94..102]), ("00000005", "00000005"));
        assert!(rest.starts_with("init\0\0hello\0\0\x00070701"), "{rest:?}");
        assert!(rest.ends_with("TRAILER!!!\0\0\0\0"), "{rest:?}");
    }
}
