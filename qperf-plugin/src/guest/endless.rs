//! Stores the true return address of each *endless* function that runs, such as a task's loop. A compiler
//! need not save the link register in a function that never returns, and one that a trap's return
//! starts saves a stale value.

use std::collections::HashMap;
use std::sync::Mutex;

use qperf_format::address::Code;

use super::eviction::evict_if_full;
use crate::sync::lock;

/// The registers with which such a function was entered.
#[derive(Clone, Copy)]
pub struct Link {
    pub return_address: u64,
    pub fp: Option<u64>,
}

/// By function, and by the stack pointer with which the function was entered.
#[derive(Default)]
pub struct EndlessCalls(Mutex<HashMap<(Code, u64), Link>>);

impl EndlessCalls {
    /// `None` says that only the stack can tell the caller this time.
    pub fn store(&self, function: Code, sp: u64, link: Option<Link>) {
        match link {
            Some(link) => evict_if_full(&mut lock(&self.0)).insert((function, sp), link),
            None => lock(&self.0).remove(&(function, sp)),
        };
    }

    pub fn get(&self, function: Code, sp: u64) -> Option<Link> {
        lock(&self.0).get(&(function, sp)).copied()
    }
}
