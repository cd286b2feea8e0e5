//! The records that declare a module, which is a file of guest code, and say where it was loaded.

use super::chunk::{self, Chunk};
use crate::address::{ModuleId, Placement};
use crate::bytes::{Decoder, Encoder, Malformed};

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
    /// The module is no file, but code that these files have in common. Its addresses are those of
    /// the first file, and each placement says how far they are above that file's own.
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
        out.optional(self.fixed_offset);
        let (role, members): (u8, &[_]) = match &self.role {
            Role::Kernel => (0, &[]),
            Role::Program => (1, &[]),
            Role::Found => (2, &[]),
            Role::Shared(members) => (3, members),
        };
        out.unsigned(role);
        out.list(members, |out, member| {
            out.unsigned(member.module.0);
            out.unsigned(member.offset);
        });
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let module = Self::decode_after_id(ModuleId(input.unsigned()?), input)?;
        if input.0.is_empty() {
            return Ok(module);
        }
        let role = input.unsigned::<u64>()?;
        let members = input.trailing_list(|input| {
            Ok(Placement { module: ModuleId(input.unsigned()?), offset: input.unsigned()? })
        })?;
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
        Ok(Self { id, name, identity, fixed_offset: input.optional()?, role: Role::Kernel })
    }
}

/// Says that a module's code was found running at a certain place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Map {
    pub placement: Placement,
    /// The root of the page table in which the placement holds, or `None` if it may hold in any.
    pub address_space: Option<u64>,
}

impl Map {
    pub fn in_any_address_space(placement: Placement) -> Self {
        Self { placement, address_space: None }
    }

    pub fn chunk(&self) -> Chunk {
        Chunk::encode(chunk::MAP, |out| {
            out.unsigned(self.placement.module.0);
            out.unsigned(self.placement.offset);
            out.optional(self.address_space);
        })
    }

    pub(super) fn decode(input: &mut Decoder) -> Result<Self, Malformed> {
        let (module, offset) = (ModuleId(input.unsigned()?), input.unsigned()?);
        Ok(Self { placement: Placement { module, offset }, address_space: input.optional()? })
    }
}
