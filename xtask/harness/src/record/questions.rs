//! Answers the plugin while the guest runs. A file that is found is kept with the run at once, so
//! that even a run which is killed has its names.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::BufReader;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{self, Path, PathBuf};
use std::thread;

use qperf_analyzer::internal::run::{KeptElf, RECORDING_FILE, Run};
use qperf_analyzer::internal::text::printable;
use qperf_binary::FileNumber;
use qperf_format::address::ModuleId;
use qperf_format::plan::{MAX_MODULES, ModuleFile, Plan};
use qperf_format::question::{Answer, Question};
use qperf_format::recording::{Module, Reader, Record, Role};

use super::files::Files;
use crate::error::{Error, UsageError};
use crate::qemu::{CommandLine, MemoryMap, Scratch};
use crate::store::{RunFolder, Store, keep_symbols};

pub struct Questions {
    socket: PathBuf,
    listener: UnixListener,
    memory: MemoryMap,
}

/// Gives the plugin more files.
pub struct Librarian<'a> {
    pub files: &'a Files,
    pub store: &'a Store,
    pub folder: &'a mut RunFolder,
    pub run: &'a mut Run,
}

impl Questions {
    pub fn listen(
        plan: &mut Plan,
        command: &mut CommandLine,
        scratch: &Scratch,
    ) -> Result<Self, Error> {
        let memory = MemoryMap::attach(command, scratch)?;
        let (socket, listener) = scratch.listen("ask")?;
        plan.questions = Some(socket.clone());
        Ok(Self { socket, listener, memory })
    }

    /// Answers until `supervise` returns, by when QEMU must have ended.
    pub fn answer_during<T>(self, librarian: Librarian, supervise: impl FnOnce() -> T) -> T {
        let socket = self.socket.clone();
        thread::scope(|scope| {
            scope.spawn(|| self.answer(librarian));
            let outcome = supervise();
            // The thread still waits for a call if the plugin never started.
            let _ = UnixStream::connect(socket);
            outcome
        })
    }

    fn answer(mut self, mut librarian: Librarian) -> Option<()> {
        let mut stream = BufReader::new(self.listener.accept().ok()?.0);
        let mut given = librarian.files.taken.clone();
        loop {
            let answer = match Question::receive(&mut stream).ok()? {
                Question::Physical { address, registers } => {
                    Answer::Physical(self.memory.physical(address, &registers))
                }
                Question::Memory => Answer::Memory(self.memory.ranges()),
                Question::Ram => Answer::Ram(self.memory.ram()),
                Question::Files(page) => {
                    let new = librarian
                        .files
                        .catalog
                        .with_page(&page)
                        .into_iter()
                        .filter(|&it| given.insert(it));
                    Answer::Files(new.filter_map(|number| librarian.lend(number)).collect())
                }
            };
            answer.send(stream.get_ref()).ok()?;
        }
    }
}

impl Librarian<'_> {
    fn lend(&mut self, number: FileNumber) -> Option<ModuleFile> {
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
    // All the files of one ELF have its stem.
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
