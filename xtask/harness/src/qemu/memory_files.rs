//! Protects the files behind a deterministic guest's memory. QEMU is made to map them privately, so
//! each run starts from the same content and the files are only read.

use std::io::ErrorKind;

use super::{CommandLine, Scratch};
use crate::error::Error;

pub fn protect_memory_files(command: &mut CommandLine, scratch: &Scratch) -> Result<(), Error> {
    // A vhost-user server must share the guest's memory. The run gets a warning for that device.
    if command.has_device("vhost-user") {
        return Ok(());
    }
    // QEMU would create or extend a missing or empty file. Given a folder, it uses a nameless file.
    let (temp, folder) = (scratch.path().display().to_string(), command.folder().to_owned());
    let has_no_content = |path: &str| match folder.join(path).metadata() {
        Ok(file) => file.is_file() && file.len() == 0,
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    // These devices punch holes into any file that QEMU may write, even if it is mapped privately.
    let discards = command.has_device("virtio-balloon") || command.has_device("virtio-mem");

    command.edit_values("mem-path", |path| has_no_content(path.value).then(|| temp.clone()));
    command.edit_settings_everywhere("object", scratch, |object| {
        let is_file = object.get("qom-type") == Some("memory-backend-file");
        if !is_file || object.switch("readonly") == Some(true) {
            return;
        }
        let Some(path) = object.get("mem-path") else { return };
        if has_no_content(path) {
            object.set("mem-path", temp.as_str());
        } else if !folder.join(path).is_dir() {
            ["share", "discard-data"].into_iter().for_each(|key| object.remove(key));
            if discards {
                object.set("readonly", true);
                object.set("rom", "off");
            }
        }
    })
}
