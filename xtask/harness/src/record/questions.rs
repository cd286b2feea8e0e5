//! Answers the plugin's questions about files of code and about memory, while the guest runs. A file
//! that is found is stored with the run at once, so that even a run which is killed can be symbolized.

use std::collections::BTreeSet;
use std::path::{self, Path};
use std::sync::mpsc::Receiver;

use qperf_analyzer::internal::run::{KeptElf, RECORDING_FILE, Run, open_recording};
use qperf_analyzer::internal::text::printable;
use qperf_binary::FileNumber;
use qperf_format::address::ModuleId;
use qperf_format::link::{Answer, Connection, Question};
use qperf_format::plan::{MAX_MODULES, ModuleFile};
use qperf_format::recording::{Module, Record, Role};

use super::files::Files;
use crate::error::{Error, UsageError};
use crate::qemu::MemoryMap;
use crate::store::{RunFolder, store_symbols};

/// Adds files from `--symbols` to a run, as the plugin finds that their code runs.
pub struct FileAdder<'a> {
    pub files: &'a Files,
    pub folder: &'a mut RunFolder,
    pub run: &'a mut Run,
}

/// Waits for the plugin's connection, and answers on it until QEMU ends. If the plugin never connects,
/// this returns once the `Link` that listens for it is dropped.
pub fn answer_questions(
    plugin: Receiver<Connection>,
    mut memory: MemoryMap,
    mut adder: FileAdder,
) -> Option<()> {
    let (mut plugin, mut sent) = (plugin.recv().ok()?, adder.files.preloaded.clone());
    loop {
        let answer = match plugin.receive().ok()? {
            Question::Physical { address, registers } => {
                Answer::Physical(memory.physical(address, &registers))
            }
            Question::Memory => Answer::Memory(memory.ranges()),
            Question::Ram => Answer::Ram(memory.ram()),
            Question::HostAddress(address) => Answer::HostAddress(memory.host_address(address)),
            Question::Bytes { address, length, registers } => {
                Answer::Bytes(memory.bytes(address, length, &registers).unwrap_or_default())
            }
            Question::Registers => Answer::Registers(memory.registers()),
            Question::SharesThread => Answer::SharesThread(memory.shares_thread()),
            Question::Warn(text) => {
                adder.run.warnings.push(text);
                Answer::Warn
            }
            Question::Files(page) => {
                let likely = adder.files.catalog.with_page(&page).into_iter();
                let new = likely.filter(|&number| sent.insert(number));
                Answer::Files(new.filter_map(|number| adder.add_or_warn(number)).collect())
            }
        };
        plugin.send(&answer).ok()?;
    }
}

impl FileAdder<'_> {
    fn add_or_warn(&mut self, number: FileNumber) -> Option<ModuleFile> {
        let name = self.files.catalog.name(number);
        let warn = |error: &Error| {
            let text = format!("{name} may have run, but its symbols cannot be used: {error}");
            printable(&text).into()
        };
        self.add(number).inspect_err(|error| self.run.warnings.push(warn(error))).ok()
    }

    fn add(&mut self, number: FileNumber) -> Result<ModuleFile, Error> {
        let (catalog, index) = (&self.files.catalog, self.run.elfs.len());
        if index >= MAX_MODULES {
            return Err(UsageError::TooManyElfs.into());
        }
        let binary = catalog.open(number)?;
        let id = ModuleId(index as u32);
        let (name, identity) = (catalog.name(number).into(), binary.identity());
        let module = Module { id, name, identity, fixed_offset: None, role: Role::Found };
        let (elf, map) = store_symbols(&module, &binary, self.folder)?;
        let code_map =
            path::absolute(self.folder.path().join(&map)).map_err(Error::file("find", &map))?;
        self.run.elfs.push(elf);
        self.run.save()?;
        Ok(ModuleFile { module, code_map })
    }
}

/// Removes the stored copies of those files from `--symbols` whose code never ran.
pub fn drop_unused_files(folder: &mut RunFolder, run: &mut Run) -> Result<(), Error> {
    if run.elfs.iter().all(|elf| elf.found_as.is_none()) {
        return Ok(());
    }
    let Some(declared) = declared_modules(&folder.path().join(RECORDING_FILE)) else {
        return Ok(());
    };
    let is_unused = |elf: &mut KeptElf| elf.found_as.is_some_and(|id| !declared.contains(&id));
    let unused = Vec::from_iter(run.elfs.extract_if(.., is_unused));
    run.save()?;
    // The files that belong to one ELF, such as its debug file, all start with the ELF's stem.
    let is_of = |elfs: &[KeptElf], name: &str| {
        elfs.iter().any(|elf| name.starts_with(&*elf.path.with_extension("").to_string_lossy()))
    };
    folder.remove(|name| is_of(&unused, name) && !is_of(&run.elfs, name))
}

/// The ids of the modules that the recording lists. It lists a found file only once its code has run.
fn declared_modules(recording: &Path) -> Option<BTreeSet<u32>> {
    let (mut reader, mut ids) = (open_recording(recording).ok()?, BTreeSet::new());
    while let Some(record) = reader.next_record().ok()? {
        if let Record::Module(module) = record {
            ids.insert(module.id.0);
        }
    }
    Some(ids)
}
