//! Matches the name that a user typed against function names, and builds the errors. A user may give
//! a whole path such as `fs::Inode::read`, or only its end.

use itertools::Itertools;

use crate::support::{Error, nearest, printable};

/// Finds `wanted` itself among `names`, or else the only name whose path ends in `wanted`. The error
/// has the names that may have been meant.
pub fn find_by_name<'a>(
    wanted: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<&'a str, Vec<&'a str>> {
    let is_meant = |name: &str| name == wanted || path_ends_in(name, wanted);
    let candidates = names.clone().filter(|it| is_meant(it) || is_meant(split_off_file(it).0));
    let candidates = candidates.collect_vec();
    match (candidates.iter().find(|&&name| name == wanted), &candidates[..]) {
        (Some(name), _) | (None, [name]) => Ok(name),
        (None, []) => Err(nearest(wanted, names)),
        _ => Err(candidates),
    }
}

/// The error for a name that matches none, or several, of the functions that have a cost.
pub fn no_such_function(wanted: &str, near: &[&str]) -> Error {
    let cure = match near {
        [] => "hotspots.csv lists the functions with a cost".into(),
        _ => format!("choose from {}", near.iter().take(8).join(", ")),
    };
    Error::Function(format!("{wanted:?} matches no function with a cost, or several; {cure}"))
}

/// Splits `main [ls]` into `main` and `ls`. Reports add the file if several files have the function.
pub fn split_off_file(wanted: &str) -> (&str, Option<&str>) {
    let parts = wanted.strip_suffix(']').and_then(|rest| rest.rsplit_once(" ["));
    parts.map_or((wanted, None), |(function, file)| (function, Some(file)))
}

pub fn not_in_file(wanted: &str) -> Error {
    Error::Function(format!(
        "{wanted:?} names a file that has no such function; write the file as --group-by module shows it"
    ))
}

pub fn path_ends_in(path: &str, wanted: &str) -> bool {
    path.strip_suffix(wanted).is_some_and(|start| start.ends_with("::"))
}

/// Finds the one path among `paths` that ends in `wanted`. If none does, the error suggests `cure`.
pub fn only_path_ending_in<'a>(
    wanted: &str,
    paths: impl Iterator<Item = &'a str> + Clone,
    cure: &str,
) -> Result<&'a str, Error> {
    let candidates = paths.clone().filter(|path| path_ends_in(path, wanted)).collect_vec();
    let list = |names: &[&str]| names.iter().take(5).map(|name| printable(name)).join(", ");
    let missing = format!("no ELF has a function {wanted:?}; {cure}");
    Err(Error::Function(match candidates[..] {
        [path] => return Ok(path),
        [] => match nearest(wanted, paths)[..] {
            [] => missing,
            ref near => format!("{missing}\n  near names: {}", list(near)),
        },
        _ => format!(
            "{wanted:?} names several functions; give the whole path of one: {}",
            list(&candidates)
        ),
    }))
}
