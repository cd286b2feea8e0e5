//! Attaches the callbacks with which `--memory` reads the stack pointer.

use qperf_format::arch::{Access, Mode};

use super::segments::Place;
use super::site::Common;
use super::sp_reads::{Cause, reads, task_save};
use super::stack_watch::Visit;
use super::target::Here;
use super::thread::Thread;
use crate::guest::Point;
use crate::probes::probe::Translation;
use crate::qemu::{MemoryAccess, PerThread, Vcpu};

/// An instruction at which the stack may turn out to be deeper than ever.
struct Spot {
    common: &'static Common,
    point: Point,
    place: Place,
}

impl Spot {
    fn visit(&self, thread: &mut Thread, vcpu: &Vcpu, look: impl FnOnce(&mut Visit)) {
        let Self { common: Common { samplers, unwinders, stack_table, .. }, point, place } = self;
        if let Some(table) = stack_table {
            thread.visit_stack(
                table,
                Here { samplers, unwinders, vcpu, point, place: *place },
                look,
            );
        }
    }
}

/// Must be called after the block's segments have their callbacks.
pub fn attach(
    threads: &'static PerThread<Thread>,
    common: &'static Common,
    translation: &Translation,
) -> Option<()> {
    common.stack_table.as_ref()?;
    let (Translation { arch, block, origin, .. }, guest) = (translation, common.samplers.guest);
    // Unknown code in the kernel, such as a module that was not given, runs on a stack that is measured.
    if origin.mode() == Mode::Legacy
        || origin.mode() == Mode::User && origin.start().module().is_none()
    {
        return None;
    }
    let register = *guest.vcpus.common_registers().get(arch.registers[usize::from(arch.sp)])?;
    let spot = |index| {
        let place = Place::new(&guest.locator, origin.location(index), origin.mode());
        Spot { common, point: Point::new(block, index), place }
    };
    let mut reads = reads(&guest.locator, translation);
    let owed = reads.pop()?;
    for (index, cause) in reads.into_iter().enumerate() {
        let instruction = block.instruction(index);
        if let Some(cause) = cause {
            let (spot, is_call) = (spot(index), instruction.with_bytes(|it| arch.is_call(it)));
            let pushed = if is_call && arch.link.is_none() { arch.word.into() } else { 0 };
            instruction.call(move |vcpu: &Vcpu| {
                let Some(sp) = vcpu.register(register) else { return };
                threads.with(vcpu, |thread| {
                    if !thread.watch_at(sp, is_call).has_seen(sp, cause, spot.place.function) {
                        spot.visit(thread, vcpu, |visit| visit.moved(sp, cause));
                    }
                    if pushed > 0 && !thread.watch_at(sp, false).is_inside(sp.wrapping_sub(pushed))
                    {
                        thread.owe_read(Cause::Pushed);
                    }
                });
            });
        }
        if arch.stacks_exceptions
            && let Some(save) =
                instruction.with_bytes(|it| task_save(&guest.locator, &spot(index).place, it))
        {
            let spot = spot(index);
            instruction.watch_accesses(
                &[Access::Store],
                move |vcpu: &Vcpu, access: &MemoryAccess| {
                    threads.with(vcpu, |thread| {
                        spot.visit(thread, vcpu, |visit| visit.stored(access.address, save))
                    });
                },
            );
        }
    }
    let cause = owed?;
    block.last().call(move |vcpu: &Vcpu| threads.with(vcpu, |thread| thread.owe_read(cause)));
    Some(())
}
