//! Saves how each *endless* function was entered: one that never returns, and whose stack does not tell
//! its caller. Such a function is entered about once for each task.

use qperf_format::address::{Code, Location, ReturnAddress};
use qperf_format::arch::Mode;
use qperf_format::code_map::Endless;

use super::probe::{Probe, Translation};
use crate::guest::{Link, Machine};
use crate::sampling::Samplers;

pub struct EndlessFunctions(pub &'static Samplers);

impl Probe for EndlessFunctions {
    fn attach(&'static self, Translation { block, origin, .. }: &Translation) {
        let Location::Known(code) = origin.likely_start() else { return };
        let function = self.0.guest.locator.map(code.module).endless_at(code.address.0);
        if let Some(&function) = function.filter(|it| it.start == code.address.0)
            && origin.start() == Location::Known(code)
        {
            let (address, mode) = (block.address(), origin.mode());
            block.instruction(0).call(self.0.callback(move |sampler, vcpu| {
                self.enter((code, function), address, mode, &sampler.machine(vcpu));
            }));
        }
    }

    /// A kernel's first functions are entered long before any later phase.
    fn stays_while_disabled(&self) -> bool {
        true
    }
}

impl EndlessFunctions {
    fn enter(
        &self,
        (code, function): (Code, Endless),
        address: u64,
        mode: Mode,
        machine: &impl Machine,
    ) -> Option<()> {
        let (guest, arch) = (self.0.guest, self.0.guest.arch);
        let (sp, return_address) =
            (machine.general(arch, arch.sp)?, machine.general(arch, arch.link?)?);
        // A jump leaves a stale return address, which shows if its call has a fixed target.
        let follows_indirect_call = || {
            let pc = return_address & !arch.instruction_set_bits;
            let (_, before) = guest.locator.kernel_call(ReturnAddress(pc))?;
            Some(arch.for_address(return_address).ends_in_indirect_call(before))
        };
        let mut trap_pcs = arch.trap_pc.iter().filter(|(handler, _)| *handler >= mode);
        let link = if !function.is_called
            && trap_pcs.any(|(_, name)| machine.register(name) == Some(address))
        {
            // A trap's return has started the function, which has no caller whatever the register holds.
            Some(Link { return_address: 0, fp: None })
        } else {
            let is_wanted = function.drops_link
                && (function.is_called || follows_indirect_call() == Some(true));
            is_wanted.then(|| Link { return_address, fp: machine.general(arch, arch.fp) })
        };
        guest.traps.endless.store(code, sp, link);
        Some(())
    }
}
