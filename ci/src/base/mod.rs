//! Helpers that know nothing of any particular tool or guest.

pub(crate) mod cache;
pub(crate) mod checkout;
pub(crate) mod command;
pub(crate) mod content_key;
pub(crate) mod cpio;
pub(crate) mod executable;
pub(crate) mod kernel_modules;
pub(crate) mod side_by_side;
pub(crate) mod target;
pub(crate) mod version;
