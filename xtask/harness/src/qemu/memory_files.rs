//! The files behind the guest's memory, in a run that is to repeat. QEMU maps them privately, so each
//! run starts from the same content and the files are only read.

use std::io::ErrorKind;

use super::command::option_name;
use super::{CommandLine, Scratch};
use crate::error::Error;

pub fn keep_memory_files(command: &mut CommandLine, scratch: &Scratch) -> Result<(), Error> {
    // Such a device's server works on the guest's memory, and has a warning of its own.
    if command.has_device("vhost-user") {
        return Ok(());
    }
    // QEMU makes or extends a file that has no content. Given a folder, it uses one without a name.
    let (spare, folder) = (scratch.path().display().to_string(), command.folder().to_owned());
    let has_no_content = |path: &str| match folder.join(path).metadata() {
        Ok(file) => file.is_file() && file.len() == 0,
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    // These devices punch holes into any file that QEMU may write, even if it is mapped privately.
    let discards = command.has_device("virtio-balloon") || command.has_device("virtio-mem");

    for index in 1..command.arguments.len() {
        let is_path = option_name(&command.arguments[index - 1]) == Some("mem-path");
        if is_path && has_no_content(&command.arguments[index]) {
            command.arguments[index].clone_from(&spare);
        }
    }
    command.edit_settings("object", scratch, |object| {
        let is_file = object.kind("qom-type") == Some("memory-backend-file");
        if !is_file || object.switch("readonly") == Some(true) {
            return;
        }
        let Some(path) = object.get("mem-path") else { return };
        if has_no_content(path) {
            object.set("mem-path", &spare);
        } else if !folder.join(path).is_dir() {
            ["share", "discard-data"].into_iter().for_each(|key| object.remove(key));
            if discards {
                object.turn_on("readonly");
                object.set("rom", "off");
            }
        }
    })
}
