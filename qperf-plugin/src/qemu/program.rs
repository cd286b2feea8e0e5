//! The parts of QEMU's own program in memory: its constants, its variables and its thread-local data.

use std::ffi::{CStr, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::ptr;

/// Reads this process's memory through the kernel, so that a wrong address is an error and no crash.
pub struct ProcessMemory(File);

impl ProcessMemory {
    /// Gives `None` on a host without `/proc`.
    pub fn open() -> Option<Self> {
        File::open("/proc/self/mem").ok().map(Self)
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.0.read_exact_at(buffer, address).is_ok()
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).then(|| u64::from_ne_bytes(bytes))
    }

    /// The aligned words in a range, each with its address.
    pub(super) fn words(&self, range: &Range<u64>) -> Option<(u64, Vec<u64>)> {
        let start = range.start.next_multiple_of(8);
        let mut bytes = vec![0; range.end.checked_sub(start)? as usize];
        self.read(start, &mut bytes).then_some(())?;
        Some((start, bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()))
    }
}

#[derive(Default)]
pub(super) struct Program {
    constants: Vec<Range<u64>>,
    /// The variables that have a first value. Constants that hold pointers are among them.
    pub variables: Vec<Range<u64>>,
    /// The calling thread's copy of the thread-local variables.
    pub thread_locals: Range<u64>,
}

impl Program {
    /// The text at this address, if it is among the constants and has fewer bytes than `limit`.
    pub fn text(&self, address: u64, limit: u64) -> Option<&'static [u8]> {
        let segment = self.constants.iter().find(|segment| segment.contains(&address))?;
        let length = limit.min(segment.end - address) as usize;
        // SAFETY: the range is inside a segment of the program, which is mapped and never written.
        let bytes = unsafe {
            std::slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), length)
        };
        CStr::from_bytes_until_nul(bytes).ok().map(CStr::to_bytes)
    }

    #[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
    pub fn find() -> Self {
        Self::default()
    }

    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    pub fn find() -> Self {
        use std::ffi::c_int;

        const LOADED: u32 = 1;
        const THREAD_LOCAL: u32 = 7;
        const WRITABLE: u32 = 2;
        const READABLE: u32 = 4;

        /// The C library's `dl_phdr_info`.
        #[repr(C)]
        struct Object {
            base: u64,
            name: *const c_void,
            segments: *const Segment,
            count: u16,
            loads_and_unloads: [u64; 2],
            thread_local_module: u64,
            thread_locals: u64,
        }

        /// ELF's `Elf64_Phdr`.
        #[repr(C)]
        struct Segment {
            kind: u32,
            flags: u32,
            offset: u64,
            address: u64,
            physical_address: u64,
            file_size: u64,
            memory_size: u64,
            alignment: u64,
        }

        type Visit = extern "C" fn(&Object, usize, *mut c_void) -> c_int;
        unsafe extern "C" {
            fn dl_iterate_phdr(visit: Visit, program: *mut c_void) -> c_int;
        }

        /// The program is the first object, and a result other than zero ends the search.
        extern "C" fn visit(object: &Object, _: usize, program: *mut c_void) -> c_int {
            // SAFETY: the loader passes this many headers, and the pointer that it was given.
            let (segments, program) = unsafe {
                let segments = std::slice::from_raw_parts(object.segments, object.count.into());
                (segments, &mut *program.cast::<Program>())
            };
            for segment in segments {
                let start = object.base + segment.address;
                let stored = start..start + segment.file_size;
                match (segment.kind, segment.flags & (READABLE | WRITABLE)) {
                    (LOADED, READABLE) => program.constants.push(stored),
                    (LOADED, _) => program.variables.push(stored),
                    (THREAD_LOCAL, _) => {
                        let start = object.thread_locals;
                        program.thread_locals = start..start + segment.memory_size;
                    }
                    _ => {}
                }
            }
            1
        }

        let mut program = Self::default();
        // SAFETY: `visit` gets the pointer to `program` back, and nothing else uses it meanwhile.
        unsafe { dl_iterate_phdr(visit, (&raw mut program).cast()) };
        program
    }
}

/// An address from which the program's thread-local variables have the same distance on every thread.
pub(super) fn thread_base() -> u64 {
    unsafe extern "C" {
        safe fn pthread_self() -> *const c_void;
    }
    pthread_self().addr() as u64
}
