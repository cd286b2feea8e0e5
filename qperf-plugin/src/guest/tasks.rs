//! Reads the running task's id and name from the kernel's own data. The harness compiles the way to
//! each into [`Step`]s for a small stack machine, which this file runs.

use qperf_format::address::ModuleId;
use qperf_format::arch::{Arch, ArchId, Mode};
use qperf_format::recording::Task;
use qperf_format::tasks::{Reading, Step};

use super::machine::Machine;

const MAX_NAME_BYTES: u64 = 64;

pub struct TaskReader {
    pub arch: &'static Arch,
    pub reading: Reading,
}

/// The vCPU that a task is read for.
pub struct Viewpoint<'a, M> {
    pub machine: &'a M,
    pub mode: Mode,
    pub cpu: Option<u32>,
    /// How far the kernel runs from the address that it was linked for.
    pub offset: u64,
}

enum Stop {
    NoTask,
    Unreadable,
}

impl TaskReader {
    pub fn kernel(&self) -> ModuleId {
        self.reading.kernel
    }

    /// Whether the steps read a register, which has the kernel's value only while the kernel runs.
    pub fn needs_registers(&self) -> bool {
        let mut steps = self.reading.id.iter().chain(&self.reading.name);
        steps.any(|step| matches!(step, Step::Register(_)))
    }

    /// The address of the kernel's variable that points to the running task, unless a register leads there.
    pub fn pointer_address(&self, view: &Viewpoint<impl Machine>) -> Option<u64> {
        let Reading { id, name, .. } = &self.reading;
        let steps = if id.is_empty() { name } else { id };
        let before = &steps[..steps.iter().position(|it| matches!(it, Step::Load(_)))?];
        let is_fixed = !before.iter().any(|it| matches!(it, Step::Register(_) | Step::PerCpuBase));
        is_fixed.then(|| self.run(before, view).ok()?.pop().map(|it| self.arch.wrap(it)))?
    }

    /// Reads the running task, or gives `None` if it cannot be read at this moment.
    pub fn read(&self, view: &Viewpoint<impl Machine>) -> Option<Task> {
        match self.observe(view) {
            Ok(task) => Some(task),
            Err(Stop::NoTask) => Some(Task::Nobody),
            Err(Stop::Unreadable) => None,
        }
    }

    pub fn read_stack_bounds(
        &self,
        view: &Viewpoint<impl Machine>,
    ) -> Option<(Task, u64, Option<u64>)> {
        let Reading { stack_start, stack_size, .. } = &self.reading;
        let (start, size) =
            (self.run(stack_start, view).ok()?.pop()?, self.run(stack_size, view).ok()?.pop());
        Some((self.observe(view).ok()?, start, size))
    }

    fn observe(&self, view: &Viewpoint<impl Machine>) -> Result<Task, Stop> {
        let id = self.run(&self.reading.id, view)?.pop();
        let name = match self.run(&self.reading.name, view)?[..] {
            [address, length] => {
                self.text(address, length, view.machine).ok_or(Stop::Unreadable)?
            }
            _ => String::new(),
        };
        Ok(Task::Observed { id, name, address_space: view.machine.address_space(self.arch) })
    }

    fn run(&self, steps: &[Step], view: &Viewpoint<impl Machine>) -> Result<Vec<u64>, Stop> {
        let mut stack = Vec::<u64>::new();
        for step in steps {
            let value = match step {
                Step::Number(number) => Some(*number),
                Step::KernelAddress(linked) => Some(linked.wrapping_add(view.offset)),
                Step::Register(name) => view.machine.register(name),
                Step::Cpu => view.cpu.map(u64::from),
                Step::PerCpuBase => self.per_cpu_base(view),
                Step::NotNull if stack.last() == Some(&0) => return Err(Stop::NoTask),
                Step::NotNull => continue,
                Step::Load(size) => {
                    stack.pop().and_then(|address| view.machine.number(self.arch, address, *size))
                }
                Step::Binary(operator) => {
                    stack.pop().zip(stack.pop()).map(|(right, left)| operator.apply(left, right))
                }
            };
            stack.push(value.ok_or(Stop::Unreadable)?);
        }
        Ok(stack)
    }

    fn per_cpu_base(&self, view: &Viewpoint<impl Machine>) -> Option<u64> {
        let mut bases = self.arch.per_cpu_bases.iter().map(|name| view.machine.register(name));
        match self.arch.id {
            ArchId::Aarch64 | ArchId::Arm if view.mode == Mode::Hypervisor => bases.nth(1)?,
            ArchId::Aarch64 | ArchId::Arm | ArchId::I386 => bases.next()?,
            // `swapgs` exchanges the kernel's base with the program's. The kernel's is the higher.
            ArchId::X86_64 => bases.max()?,
            ArchId::Riscv32 | ArchId::Riscv64 | ArchId::Loongarch64 | ArchId::CortexM => None,
        }
    }

    /// Reads text up to a NUL. The next page is read only if the text goes on there.
    fn text(&self, address: u64, length: u64, machine: &impl Machine) -> Option<String> {
        let mut bytes = vec![0; if address == 0 { 0 } else { length.min(MAX_NAME_BYTES) as usize }];
        let in_page = (self.arch.page_size - address % self.arch.page_size).min(bytes.len() as u64);
        let (head, tail) = bytes.split_at_mut(in_page as usize);
        let read = |address, part: &mut [u8]| {
            part.is_empty() || machine.read(self.arch.wrap(address), part)
        };
        let is_read =
            read(address, head) && (head.contains(&0) || read(address.wrapping_add(in_page), tail));
        let name = bytes.split(|&byte| byte == 0).next()?;
        is_read.then(|| String::from_utf8_lossy(name).into_owned())
    }
}
