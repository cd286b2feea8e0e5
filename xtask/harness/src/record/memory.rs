//! Finds the allocators that `--memory` watches, and refuses those whose calls cannot all be seen.

use std::collections::BTreeSet;

use qperf_analyzer::internal::run::{Functions, path_ends_in, split_off_file};
use qperf_binary::{Binary, Expressions, ParameterKind};
use qperf_format::address::{Code, ModuleId};
use qperf_format::memory::{Allocator, Array, Factor, Memory, Released};
use qperf_format::recording::Role;
use qperf_format::tasks::Step;

use super::files::Files;
use super::timing::check_argument;
use crate::allocators::{
    Allocators, COMMON, LINUX, RUST_ENTRIES, RUST_METHODS, Signature, XV6, ZEPHYR_HEAP,
    ZEPHYR_WRAPPERS, signature,
};
use crate::error::{Error, InputError};
use crate::job::Job;
use crate::kernels::KnownKernel;

#[derive(Default)]
pub struct MemoryPlan {
    pub memory: Option<Memory>,
    pub allocators: Vec<Allocator>,
}

pub fn plan_memory(job: &Job, files: &Files, functions: &Functions) -> Result<MemoryPlan, Error> {
    if !job.sampling.memory {
        return Ok(MemoryPlan::default());
    }
    let (mut found, named) =
        (Vec::new(), Vec::from_iter(job.sampling.allocators.iter().flat_map(|it| &it.0)));
    let is_named = |path: &str| {
        let mut names = named.iter().map(|it| split_off_file(&it.0).0);
        names.any(|name| path == name || path_ends_in(path, name))
    };
    let mut checked = BTreeSet::new();
    for (name, signature) in &named {
        if let Signature::Allocates(index) | Signature::Releases(index) = signature {
            check_argument(files.arch, Some(*index))?;
        }
        for entry in functions.entries(name)? {
            // One pass over a file's DWARF checks all the named functions.
            if checked.insert(entry.module) {
                let binary = &files.binaries[entry.module.0 as usize];
                check_calls(functions, entry.module, binary, is_named, |_| false)?;
            }
            check_parameter(functions, name, entry, *signature)?;
            let (name, allocator) = allocator(functions, (name.clone(), entry), *signature, None)?;
            found.push((name, Allocator { is_named: true, ..allocator }));
        }
    }
    let wants_known = job.sampling.allocators.iter().all(|it| !it.0.is_empty());
    let kernels = files.named().filter(|(module, _)| wants_known && module.role == Role::Kernel);
    let known = kernels.map(|(module, binary)| {
        let with = |tables: &[_]| known_allocators(functions, module.id, binary, tables, is_named);
        let own: &[_] = match KnownKernel::of(binary).map(|it| it.name) {
            Some("Linux") => return with(&[LINUX]),
            Some("xv6") => XV6,
            _ => &[],
        };
        with(&[COMMON, own, RUST_ENTRIES]).or_else(|error| {
            let has_methods = |all: &Vec<(String, _)>| {
                all.iter().any(|it| signature(&[RUST_METHODS], &it.0).is_some())
            };
            with(&[COMMON, own, RUST_METHODS]).ok().filter(has_methods).ok_or(error)
        })
    });
    let known = Result::<Vec<_>, _>::from_iter(known);
    let refusal = known.as_ref().err().map(ToString::to_string);
    let (mut names, allocators): (Vec<_>, _) =
        found.into_iter().chain(known.into_iter().flatten().flatten()).unzip();
    names.sort();
    names.dedup();
    Ok(MemoryPlan { memory: Some(Memory { allocators: names, refusal }), allocators })
}

/// The functions of these tables that a kernel has, each with its name, unless none of them allocates.
fn known_allocators(
    functions: &Functions,
    module: ModuleId,
    kernel: &Binary,
    tables: &[Allocators],
    is_named: impl Fn(&str) -> bool,
) -> Result<Vec<(String, Allocator)>, InputError> {
    let is_known = |path: &str| signature(tables, path).is_some();
    let known = functions
        .with_paths(module, is_known)
        .into_iter()
        .filter_map(|it| Some((signature(tables, &it.0)?, it)));
    let known = Vec::from_iter(known);
    let allocates =
        known.iter().any(|it| !matches!(it.0, Signature::Releases(_) | Signature::ReleasesLayout));
    let has_zephyr_heap = known.iter().any(|(_, (name, _))| name.starts_with(ZEPHYR_HEAP));
    // Rust's allocator may have no symbol left, but the library that calls it still has.
    let has_rust_heap = || !functions.with_paths(module, |it| it.starts_with("alloc::")).is_empty();
    if allocates || kernel.has_dwarf() || has_rust_heap() {
        let may_hide = |name: &str| has_zephyr_heap && ZEPHYR_WRAPPERS.contains(&name);
        check_calls(functions, module, kernel, |it| is_known(it) || is_named(it), may_hide)?;
    }
    let object_size = kernel.is_linux_kernel().then(|| object_size_offset(kernel)).flatten();
    let watched = known.into_iter().filter(|_| allocates);
    watched
        .map(|(signature, function)| allocator(functions, function, signature, object_size))
        .collect()
}

/// Refuses an argument that DWARF says a named function does not have, or a size that is a pointer.
fn check_parameter(
    functions: &Functions,
    name: &str,
    entry: Code,
    signature: Signature,
) -> Result<(), InputError> {
    let (Signature::Allocates(index) | Signature::Releases(index)) = signature else {
        return Ok(());
    };
    let flaw = match functions.parameter_kind(entry, index) {
        ParameterKind::Missing => "does not exist",
        ParameterKind::Pointer if matches!(signature, Signature::Allocates(_)) => {
            "is a pointer, and not a size"
        }
        _ => return Ok(()),
    };
    Err(InputError::AllocatorArgument { function: name.into(), index, flaw })
}

/// Refuses a file in which a call of a wanted function may not reach that function's entry.
fn check_calls(
    functions: &Functions,
    module: ModuleId,
    binary: &Binary,
    is_wanted: impl Fn(&str) -> bool,
    may_hide: impl Fn(&str) -> bool,
) -> Result<(), InputError> {
    if !binary.has_dwarf() {
        return Err(InputError::AllocatorWithoutDwarf(binary.name()));
    }
    // Linux exports its allocators, and inlines them only into the allocator's own bookkeeping.
    let hidden =
        (!binary.is_linux_kernel()).then(|| functions.with_hidden_calls(module, is_wanted));
    hidden
        .into_iter()
        .flatten()
        .find(|name| !may_hide(name))
        .map_or(Ok(()), |name| Err(InputError::InlinedAllocator(name)))
}

/// Where Linux's `struct kmem_cache` has the size of its objects.
fn object_size_offset(kernel: &Binary) -> Option<u64> {
    let steps =
        Expressions::over(kernel, |it| it.id("&((struct kmem_cache *)0)->object_size")).ok()?;
    Some(steps.iter().map(|step| if let Step::Number(number) = step { *number } else { 0 }).sum())
}

fn allocator(
    functions: &Functions,
    (name, entry): (String, Code),
    signature: Signature,
    object_size: Option<u64>,
) -> Result<(String, Allocator), InputError> {
    let hidden = || InputError::InlinedAllocator(name.clone());
    let argument = |index| functions.checked_argument(entry, index).ok_or_else(hidden);
    let factor = |index| argument(index).map(Factor::Argument);
    let described =
        |index, field| functions.described_argument(entry, index, field).ok_or_else(hidden);
    let array = |at| Ok(Array { length: argument(at)?, start: argument(at + 1)? });
    let object =
        || Result::from_iter(object_size.map(|offset| Ok(Factor::Field(argument(0)?, offset))));
    let (size, fills, releases) = match signature {
        Signature::Allocates(size) => (vec![factor(size)?], None, None),
        Signature::AllocatesArray(count, size) => (vec![factor(count)?, factor(size)?], None, None),
        Signature::AllocatesFixed(size) => (vec![Factor::Number(size)], None, None),
        Signature::AllocatesLayout(layout) => {
            (vec![Factor::Argument(described(layout, Some("size"))?)], None, None)
        }
        Signature::Resizes(block, size) => {
            (vec![factor(size)?], None, Some(Released::One(argument(block)?)))
        }
        Signature::ResizesLayout => (
            vec![Factor::Argument(described(3, None)?)],
            None,
            Some(Released::One(described(1, None)?)),
        ),
        Signature::ReleasesLayout => (Vec::new(), None, Some(Released::One(described(1, None)?))),
        Signature::Releases(block) => (Vec::new(), None, Some(Released::One(argument(block)?))),
        Signature::AllocatesObject => (object()?, None, None),
        Signature::AllocatesObjects(length) => (object()?, Some(array(length)?), None),
        Signature::ReleasesObjects(length) => {
            (Vec::new(), None, Some(Released::Many(array(length)?)))
        }
    };
    Ok((name, Allocator { entry, is_named: false, size, fills, releases }))
}
