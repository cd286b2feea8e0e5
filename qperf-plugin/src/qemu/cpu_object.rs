//! Reads the *CPU object*, the structure in which QEMU keeps a vCPU's registers. Before 9.0, the plugin
//! API has no way to read them.
//!
//! No offset is built in, since each distribution patches its QEMU. The program itself holds tables
//! that give each field's name and offset, for migration and for Arm's system registers.

use std::ptr;

use super::program::{ProcessMemory, Program, thread_base};
use super::vcpu::Vcpu;
use crate::hash::QuickMap;

const LONGEST_NAME: u64 = 64;
/// No register is further than this from the start of the CPU object.
const MOST_OFFSET: u64 = 1 << 20;

/// A place in the CPU object.
#[derive(Clone, Copy, PartialEq)]
pub struct Field {
    pub offset: u64,
    /// The size of the field, or of one element if it is an array.
    pub size: u64,
}

impl Field {
    /// The element that lies this many after the field, or before it if `index` is negative.
    pub fn element(self, index: i64) -> Self {
        self.beside(index * self.size.cast_signed(), self.size)
    }

    /// The field of `size` bytes that starts `bytes` after this one does.
    pub fn beside(self, bytes: i64, size: u64) -> Self {
        Self { offset: self.offset.wrapping_add_signed(bytes), size }
    }
}

/// The entries of QEMU's tables. Each starts with a pointer to its name.
pub struct Tables {
    words: Vec<u64>,
    /// For each name, the indexes of the words that point to it.
    starts: QuickMap<&'static [u8], Vec<usize>>,
}

impl Tables {
    pub fn find(memory: &ProcessMemory) -> Option<Self> {
        let (program, mut words) = (Program::find(), Vec::new());
        for range in &program.variables {
            words.append(&mut memory.words(range)?.1);
        }
        let mut starts = QuickMap::<_, Vec<_>>::default();
        for (index, &word) in words.iter().enumerate() {
            program
                .text(word, LONGEST_NAME)
                .inspect(|&it| starts.entry(it).or_default().push(index));
        }
        Some(Self { words, starts })
    }

    /// The word at `index` in the entries with this name, if it can be an offset and they agree on it.
    pub fn offset(&self, name: &str, index: usize) -> Option<u64> {
        let starts = self.starts.get(name.as_bytes())?.iter();
        let words = starts.filter_map(|start| self.words.get(start + index).copied());
        let mut offsets = words.filter(|word| (1..MOST_OFFSET).contains(word));
        let first = offsets.next()?;
        offsets.all(|other| other == first).then_some(first)
    }

    /// A field that is migrated, such as `env.pc`, from its `VMStateField`.
    pub fn field(&self, name: &str) -> Option<Field> {
        Some(Field { offset: self.offset(name, 2)?, size: self.offset(name, 3)? })
    }

    /// A CPU's option that is on or off, such as `has_el3`, from its `Property`.
    pub fn switch(&self, name: &str) -> Option<Field> {
        Some(Field { offset: self.offset(name, 2)?, size: 1 })
    }
}

/// The thread-local variable in which QEMU keeps the address of the running vCPU's object.
pub struct CurrentCpu {
    /// The variable's distance from [`thread_base`].
    distance: u64,
    object_size: u64,
}

impl CurrentCpu {
    /// Looks for the one thread-local variable that points to an object whose type is a CPU's.
    pub fn find(memory: &ProcessMemory, _: &Vcpu) -> Option<Self> {
        let (start, words) = memory.words(&Program::find().thread_locals)?;
        let mut found = (start..).step_by(8).zip(words).filter_map(|(variable, object)| {
            // An object starts with its class, a class with its type, and a type with its name.
            let kind = memory.word(memory.word(object)?)?;
            let (name, object_size) = (memory.word(kind)?, memory.word(kind.checked_add(16)?)?);
            let mut bytes = [0; LONGEST_NAME as usize];
            memory.read(name, &mut bytes).then_some(())?;
            let is_cpu = bytes.split(|&byte| byte == 0).next()?.ends_with(b"-cpu");
            is_cpu.then(|| Self { distance: variable.wrapping_sub(thread_base()), object_size })
        });
        found.next().filter(|_| found.next().is_none())
    }

    /// The object of the vCPU on whose behalf QEMU is calling.
    #[inline]
    pub fn object<'a>(&self, _: &'a Vcpu) -> Option<CpuObject<'a>> {
        let variable = thread_base().wrapping_add(self.distance) as usize;
        // SAFETY: every thread has the variable at this distance. It is null, or points to an object
        // that outlives the callback.
        let start = unsafe { ptr::with_exposed_provenance::<*const u8>(variable).read().as_ref()? };
        Some(CpuObject { start, size: self.object_size })
    }
}

#[derive(Clone, Copy)]
pub struct CpuObject<'a> {
    start: &'a u8,
    size: u64,
}

impl CpuObject<'_> {
    /// Gives `None` if the field is no number, or is not inside the object.
    #[inline]
    pub fn read(self, Field { offset, size }: Field) -> Option<u64> {
        (offset.checked_add(size)? <= self.size).then_some(())?;
        let address = ptr::from_ref(self.start).expose_provenance() + offset as usize;
        let source = ptr::with_exposed_provenance::<u8>(address);
        // SAFETY: the bytes are inside the object. Only this thread writes the vCPU's registers.
        unsafe {
            match size {
                1 => Some(source.read().into()),
                4 => Some(source.cast::<u32>().read_unaligned().into()),
                8 => Some(source.cast::<u64>().read_unaligned()),
                _ => None,
            }
        }
    }
}
