//! Code beyond one plain kernel: modules, programs, other formats, and searches for them.

mod formats;
mod linux;
mod loading;
mod modules;
mod pieces;
mod programs;
mod search;
