//! Encodes and decodes the frames that a stack does not share with the previous one. Each frame is
//! stored as its distance from a guess: the frame that was last seen on top of the same caller,
//! which is mostly in the same function.

use crate::address::{Location, ModuleId};
use crate::bytes::{Decoder, Encoder, Malformed};
use crate::settings::MAX_DEPTH;

const CALLEE_SLOTS: usize = 509;

/// Predicts each frame from the chunk's earlier ones. The encoder and the decoder update it alike.
pub(super) struct StackCodec {
    pub module: Option<ModuleId>,
    /// The last address outside a module, and the last inside one, as the two are far apart.
    addresses: [u64; 2],
    /// A hash table of the last frame that was on top of each caller.
    callees: Box<[Option<Location>]>,
}

impl Default for StackCodec {
    fn default() -> Self {
        Self { module: None, addresses: [0; 2], callees: vec![None; CALLEE_SLOTS].into() }
    }
}

impl StackCodec {
    /// Writes all but the `shared` frames at the root. With `has_modules`, each states its module.
    pub fn encode(
        &mut self,
        out: &mut Encoder,
        has_modules: bool,
        stack: &[Location],
        shared: usize,
    ) {
        let fresh = stack.len() - shared;
        out.unsigned(fresh as u64);
        for index in (0..fresh).rev() {
            let frame = stack[index];
            if has_modules {
                self.module = frame.module();
                out.unsigned(self.module.map_or(0, |module| u64::from(module.0) + 1));
            }
            let slot = slot_of(stack.get(index + 1));
            out.delta(self.guess(slot), frame.bits());
            self.callees[slot] = Some(frame);
        }
    }

    /// Puts the frames that `encode` wrote on top of the shared ones, which `stack` holds.
    pub fn decode(
        &mut self,
        input: &mut Decoder,
        has_modules: bool,
        stack: &mut Vec<Location>,
    ) -> Result<(), Malformed> {
        let fresh = Some(input.unsigned::<u32>()?).filter(|&count| count <= MAX_DEPTH);
        stack.reverse();
        for _ in 0..fresh.ok_or(Malformed)? {
            if has_modules {
                self.decode_module(input)?;
            }
            let slot = slot_of(stack.last());
            let frame = Location::new(self.module, input.delta(self.guess(slot))?);
            stack.push(*self.callees[slot].insert(frame));
        }
        stack.reverse();
        Ok(())
    }

    pub fn decode_module(&mut self, input: &mut Decoder) -> Result<(), Malformed> {
        let id = input.unsigned::<u64>()?.checked_sub(1).map(u32::try_from);
        self.module = id.transpose().map_err(|_| Malformed)?.map(ModuleId);
        Ok(())
    }

    /// The last address inside a module, or outside one if the current frame has no module.
    pub fn last_address(&mut self) -> &mut u64 {
        &mut self.addresses[usize::from(self.module.is_some())]
    }

    fn guess(&mut self, slot: usize) -> &mut u64 {
        if let Some(callee) = self.callees[slot].filter(|callee| callee.module() == self.module) {
            *self.last_address() = callee.bits();
        }
        self.last_address()
    }
}

fn slot_of(caller: Option<&Location>) -> usize {
    caller.map_or(0, |caller| (caller.bits() % CALLEE_SLOTS as u64) as usize)
}
