//! What qperf knows of well-known kernels: where each stores its running task, and which of its
//! functions matter to that. Supporting another kernel takes another row.

use qperf_binary::{Binary, Expressions};
use qperf_format::tasks::Step;

pub struct KnownKernel {
    pub name: &'static str,
    /// Functions or variables that only this kernel has all of.
    signature: &'static [&'static str],
    /// Pointers to the running task, in the syntax of `--task-id`. The first that compiles is used.
    current: &'static [&'static str],
    /// The expressions for the task's id and its name, in which `@` stands for that pointer. Of each
    /// list, the first that compiles is used.
    id: &'static [&'static str],
    task_name: &'static [&'static str],
    /// The expressions for the lowest address of the task's stack and for its size, as far as it has them.
    stack: &'static [&'static str],
    /// The functions at which the running task can be read before another runs. Samples in user mode
    /// wait for these. A kernel whose memory is always mapped needs none.
    pub switches: &'static [&'static str],
    /// The functions that give the running task another name.
    pub renames: &'static [&'static str],
    /// The first of these functions that the kernel has makes all its switches. Without one, a timed run
    /// follows every call to find them.
    pub only_switch: &'static [&'static str],
    /// Whether the code that boots each vCPU becomes its scheduler or idle loop, and so is no task.
    pub boot_becomes_idle: bool,
}

/// The functions in which a task ends. Many kernels share these names.
pub const TASK_EXITS: [&str; 9] = [
    "_thread_exit",
    "do_task_dead",
    "exit",
    "exit_current",
    "exit_current_and_run_next",
    "kexit",
    "task_exit",
    "thread_exit",
    "up_exit",
];

const PLAIN: KnownKernel = KnownKernel {
    name: "",
    signature: &[],
    current: &[],
    id: &["@"],
    task_name: &["@->name"],
    stack: &[],
    switches: &[],
    renames: &[],
    only_switch: &[],
    boot_becomes_idle: false,
};

const FREERTOS: KnownKernel = KnownKernel {
    name: "FreeRTOS",
    signature: &["pxCurrentTCB"],
    current: &["pxCurrentTCB", "pxCurrentTCB[$cpu]"],
    task_name: &["@->pcTaskName"],
    stack: &["@->pxStack"],
    ..PLAIN
};

/// StarryOS is built on ArceOS. The scheduler that a build has chosen wraps each task in a type of its own.
const ARCEOS: KnownKernel = KnownKernel {
    name: "ArceOS",
    signature: &["__CPU_LOCAL_AREA_PREFIX"],
    current: &[
        "(CurrentThreadHeader *)$tp",
        "(CurrentThreadHeader *)$SP_EL0",
        "(CurrentThreadHeader *)((CpuAreaPrefix *)$gs_base)->runtime.current_thread",
        "(CurrentThreadHeader *)$r2",
    ],
    id: &[
        "((RRTask *)@->context)->inner.id",
        "((CFSTask *)@->context)->inner.id",
        "((FifoTask *)@->context)->inner.id",
    ],
    task_name: &[
        "((RRTask *)@->context)->inner.name.data",
        "((CFSTask *)@->context)->inner.name.data",
        "((FifoTask *)@->context)->inner.name.data",
    ],
    switches: &["context_switch_raw"],
    renames: &["TaskInner::set_name"],
    ..PLAIN
};

/// The first row whose signature a kernel has applies to it.
const KERNELS: [KnownKernel; 11] = [
    KnownKernel {
        name: "Linux",
        signature: &["linux_banner"],
        current: &[
            "this_cpu(pcpu_hot).current_task",
            "this_cpu(current_task)",
            "this_cpu(__entry_task)",
            "(struct task_struct *)$tp",
            // LoongArch keeps the address of the `thread_info` in a register.
            "((struct thread_info *)$r2)->task",
        ],
        id: &["@->pid"],
        task_name: &["@->comm"],
        stack: &["@->stack"],
        switches: &["__switch_to"],
        renames: &["__set_task_comm"],
        only_switch: &["__switch_to_asm", "__switch_to"],
        boot_becomes_idle: true,
    },
    KnownKernel {
        name: "xv6",
        signature: &["swtch"],
        current: &["cpus[$cpu].proc"],
        id: &["@->pid"],
        stack: &["@->kstack", "4096"],
        switches: &["swtch"],
        renames: &["exec", "kexec"],
        boot_becomes_idle: true,
        ..PLAIN
    },
    KnownKernel {
        name: "rCore",
        signature: &["run_tasks", "__switch"],
        boot_becomes_idle: true,
        ..PLAIN
    },
    KnownKernel { signature: &["pxCurrentTCBs"], current: &["pxCurrentTCBs[$cpu]"], ..FREERTOS },
    FREERTOS,
    KnownKernel {
        name: "Zephyr",
        signature: &["_kernel"],
        current: &["_kernel.cpus[$cpu].current"],
        stack: &["@->stack_info.start", "@->stack_info.size"],
        ..PLAIN
    },
    KnownKernel {
        name: "NuttX",
        signature: &["g_running_tasks"],
        current: &["g_running_tasks[$cpu]"],
        stack: &["@->stack_base_ptr", "@->adj_stack_size"],
        id: &["@->pid"],
        ..PLAIN
    },
    KnownKernel {
        name: "ThreadX",
        signature: &["_tx_thread_current_ptr"],
        current: &["_tx_thread_current_ptr", "_tx_thread_current_ptr[$cpu]"],
        task_name: &["@->tx_thread_name"],
        stack: &["@->tx_thread_stack_start", "@->tx_thread_stack_size"],
        ..PLAIN
    },
    KnownKernel {
        name: "LK",
        signature: &["lk_main"],
        current: &[
            "((struct riscv_percpu *)$tp)->curr_thread",
            "((struct x86_percpu *)$gs_base)->current_thread",
            "(struct thread *)$TPIDR_EL1",
            "(struct thread *)$TPIDRPRW",
            // Every build has this variable, but only one without such a register uses it.
            "_current_thread",
        ],
        stack: &["@->stack", "@->stack_size"],
        ..PLAIN
    },
    // With thread-local storage, only the per-CPU area leads to the header of the running task.
    KnownKernel {
        signature: &["__CPU_LOCAL_AREA_PREFIX", "TlsArea"],
        current: &[
            "(CurrentThreadHeader *)((CpuAreaPrefix *)$sscratch)->runtime.current_thread",
            "(CurrentThreadHeader *)((CpuAreaPrefix *)$TPIDR_EL1)->runtime.current_thread",
            "(CurrentThreadHeader *)((CpuAreaPrefix *)$gs_base)->runtime.current_thread",
            "(CurrentThreadHeader *)((CpuAreaPrefix *)$r21)->runtime.current_thread",
        ],
        ..ARCEOS
    },
    ARCEOS,
];

impl KnownKernel {
    pub fn of(kernel: &Binary) -> Option<&'static Self> {
        let wanted = Vec::from_iter(KERNELS.iter().flat_map(|it| it.signature).copied());
        let present = kernel.symbols_among(&wanted);
        KERNELS.iter().find(|it| it.signature.iter().all(|name| present.contains(name)))
    }

    /// The steps that read the running task's id, its name and, `with_stacks`, the start and the size of its
    /// stack. A kernel may be built without any but the first.
    pub fn reading(&self, kernel: &Binary, with_stacks: bool) -> Option<[Vec<Step>; 4]> {
        if self.current.is_empty() || !kernel.has_dwarf() {
            return None;
        }
        Expressions::over(kernel, |expressions| {
            self.current.iter().find_map(|current| {
                let of_task = |it: &&str| it.replace('@', &format!("({current})"));
                let id = self.id.iter().find_map(|it| expressions.id(&of_task(it)).ok())?;
                let name = self.task_name.iter().find_map(|it| expressions.name(&of_task(it)).ok());
                let bounds = self.stack.iter().filter(|_| with_stacks);
                let mut bounds = bounds.map_while(|it| expressions.id(&of_task(it)).ok());
                let start = bounds.next();
                let size =
                    start.as_ref().and_then(|_| bounds.next().or_else(|| linux_stack_size(kernel)));
                Some([
                    id,
                    name.unwrap_or_default(),
                    start.unwrap_or_default(),
                    size.unwrap_or_default(),
                ])
            })
        })
    }
}

/// All of Linux's stacks are as large as that of its first task, which the linker lays out.
fn linux_stack_size(kernel: &Binary) -> Option<Vec<Step>> {
    let [start, end, older_end] =
        kernel.addresses_of(["init_stack", "__end_init_stack", "__end_init_task"]);
    Some(vec![Step::Number(end.or(older_end)?.checked_sub(start?)?)])
}
