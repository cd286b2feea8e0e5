//! What differs between architectures. Each has a `boot.s` that clears `.bss`, turns paging on and
//! calls `kernel_main`, a `trap.s`, and a module with the items exported here.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "loongarch64", path = "loongarch64/mod.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;

pub use cpu::{DIRECT_MAP, NAME, TrapFrame, init, power_off, write_console};
pub use cpu::{PAGE_SIZE, PAGE_TABLE_LEVELS, entry_address, flush_tlb, page_entry, table_entry};
pub use cpu::{arm_timer, disable_interrupts, enable_interrupts, wait_for_interrupt};

unsafe extern "C" {
    /// The top-level page table, which `boot.s` defines and activates.
    pub static mut root_page_table: [u64; PAGE_SIZE / 8];

    /// Where a new task begins: calls `run_task` with an empty call chain.
    fn task_entry();
}

/// Runs `action` with interrupts masked, and so without being preempted.
pub fn without_interrupts<R>(action: impl FnOnce() -> R) -> R {
    let were_enabled = disable_interrupts();
    let result = action();
    if were_enabled {
        enable_interrupts();
    }
    result
}
