//! Answers the plugin's questions about files of code and about memory, while the guest runs. A file
//! that is found is stored with the run at once, so that even a run which is killed has its names.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{self, Path};
use std::sync::mpsc::Receiver;

use qperf_analyzer::internal::run::{KeptElf, RECORDING_FILE, Run};
use qperf_analyzer::internal::text::printable;
use qperf_binary::FileNumber;
use qperf_format::address::ModuleId;
use qperf_format::link::{Answer, Connection, Question};
use qperf_format::plan::{MAX_MODULES, ModuleFile};
use qperf_format::recording::{Module, Reader, Record, Role};

use super::files::Files;
use crate::error::{Error, UsageError};
use crate::qemu::MemoryMap;
use crate::store::{RunFolder, Store, keep_symbols};

/// Adds files from `--symbols` to a run, as the plugin finds that their code runs.
pub struct FileKeeper<'a> {
    pub files: &'a Files,
    pub store: &'a Store,
    pub folder: &'a mut RunFolder,
    pub run: &'a mut Run,
}

/// Answers on the connection that `plugin` gives, until QEMU ends. If the plugin never connects, this
/// returns once the link is dropped.
pub fn answer_questions(
    plugin: Receiver<Connection>,
    mut memory: MemoryMap,
    mut keeper: FileKeeper,
) -> Option<()> {
    let (mut plugin, mut given) = (plugin.recv().ok()?, keeper.files.taken.clone());
    loop {
        let answer = match plugin.receive().ok()? {
            Question::Physical { address, registers } => {
                Answer::Physical(memory.physical(address, &registers))
            }
            Question::Memory => Answer::Memory(memory.ranges()),
            Question::Ram => Answer::Ram(memory.ram()),
            Question::Files(page) => {
                let likely = keeper.files.catalog.with_page(&page).into_iter();
                let new = likely.filter(|&number| given.insert(number));
                Answer::Files(new.filter_map(|number| keeper.keep_or_warn(number)).collect())
            }
        };
        plugin.send(&answer).ok()?;
    }
}

impl FileKeeper<'_> {
    fn keep_or_warn(&mut self, number: FileNumber) -> Option<ModuleFile> {
        let name = self.files.catalog.name(number);
        let warn = |error: &Error| {
            printable(&format!("{name} may have run, but has no names: {error}")).into()
        };
        self.keep(number).inspect_err(|error| self.run.warnings.push(warn(error))).ok()
    }

    fn keep(&mut self, number: FileNumber) -> Result<ModuleFile, Error> {
        let (catalog, id) = (&self.files.catalog, self.run.elfs.len());
        if id >= MAX_MODULES {
            return Err(UsageError::TooManyElfs.into());
        }
        let binary = catalog.open(number)?;
        let (kept, map) = keep_symbols(&binary, self.folder, self.store)?;
        let code_map =
            path::absolute(self.folder.path().join(&map)).map_err(Error::file("find", &map))?;
        self.run.elfs.push(KeptElf { found_as: Some(id as u32), ..kept });
        self.run.save()?;
        let (name, identity) = (catalog.name(number).into(), binary.identity());
        let module = Module {
            id: ModuleId(id as u32),
            name,
            identity,
            fixed_offset: None,
            role: Role::Found,
        };
        Ok(ModuleFile { module, code_map })
    }
}

/// Removes the files that were found but did not run.
pub fn drop_unused_files(folder: &mut RunFolder, run: &mut Run) -> Result<(), Error> {
    if run.elfs.iter().all(|elf| elf.found_as.is_none()) {
        return Ok(());
    }
    let Some(declared) = declared_modules(&folder.path().join(RECORDING_FILE)) else {
        return Ok(());
    };
    let has_run = |elf: &KeptElf| elf.found_as.is_none_or(|id| declared.contains(&id));
    let (used, unused): (Vec<_>, Vec<_>) =
        std::mem::take(&mut run.elfs).into_iter().partition(has_run);
    run.elfs = used;
    run.save()?;
    // The files that are kept for one ELF, such as its code map, all start with the ELF's stem.
    let is_of = |elfs: &[KeptElf], name: &str| {
        elfs.iter().any(|elf| name.starts_with(&*elf.path.with_extension("").to_string_lossy()))
    };
    folder.remove(|name| is_of(&unused, name) && !is_of(&run.elfs, name))
}

fn declared_modules(recording: &Path) -> Option<BTreeSet<u32>> {
    let (mut reader, mut ids) = (Reader::open(File::open(recording).ok()?).ok()?, BTreeSet::new());
    while let Some(record) = reader.next_record().ok()? {
        if let Record::Module(module) = record {
            ids.insert(module.id.0);
        }
    }
    Some(ids)
}
