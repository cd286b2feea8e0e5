//! The records that declare a module, which is a file of guest code, and say where it was loaded.

use super::chunk::{self, Chunk};
use crate::address::{ModuleId, Placement};
use crate::wire::{Decoder, Encoder, Malformed, Wire, wire_struct};

/// A file whose code the guest runs. It can be declared at any point of a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub id: ModuleId,
    pub name: String,
    /// Two files have the same identity exactly when they hold the same code.
    pub identity: String,
    /// How far from its linked address the module runs, if the user stated that.
    pub fixed_offset: Option<u64>,
    pub role: Role,
}

/// How a module came to be in the run, which decides what it takes to recognize its code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// The file is booted, so it may patch, free and remap parts of itself as it likes.
    #[default]
    Kernel,
    /// The user named the file as a program of the guest.
    Program,
    /// The file was found under `--symbols`. It is declared only once its code has run.
    Found,
    /// The module is code that these files have in common. Its addresses are those of the first
    /// file. Each offset is such an address minus the same code's address in the member file.
    Shared(Vec<Placement>),
}

impl Module {
    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::MODULE, |out| self.encode(out))
    }

    pub(crate) fn encode(&self, out: &mut Encoder) {
        out.unsigned(self.id.0);
        out.bytes(&self.name);
        out.bytes(&self.identity);
        self.fixed_offset.put(out);
        let (role, members): (u8, &[_]) = match &self.role {
            Role::Kernel => (0, &[]),
            Role::Program => (1, &[]),
            Role::Found => (2, &[]),
            Role::Shared(members) => (3, members),
        };
        out.unsigned(role);
        out.list(members, |out, member| member.put(out));
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let module = Self::decode_after_id(ModuleId(input.unsigned()?), input)?;
        if input.0.is_empty() {
            return Ok(module);
        }
        let role = input.unsigned::<u64>()?;
        let members = input.trailing_list(Placement::get)?;
        let role = match role {
            1 => Role::Program,
            2 => Role::Found,
            3 => Role::Shared(members),
            _ => Role::Kernel,
        };
        Ok(Self { role, ..module })
    }

    pub(super) fn decode_after_id(id: ModuleId, input: &mut Decoder) -> Result<Self, Malformed> {
        let (name, identity) = (input.text()?, input.text()?);
        Ok(Self { id, name, identity, fixed_offset: Option::get(input)?, role: Role::Kernel })
    }
}

/// Says that a module's code was found running at a certain place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Map {
    pub placement: Placement,
    /// The page table root of the one address space with this placement, or `None` for any.
    pub address_space: Option<u64>,
}

impl Map {
    pub fn in_any_address_space(placement: Placement) -> Self {
        Self { placement, address_space: None }
    }

    pub fn chunk(&self) -> Chunk {
        Chunk::new(chunk::MAP, &self.to_bytes())
    }
}

wire_struct! { Map { placement, address_space } }
