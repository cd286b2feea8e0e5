//! The search for cycles, tried on small crates whose answers are known.

use std::fs;
use std::path::Path;

use crate::graph::{self, Cycle};

const NONE: [&str; 0] = [];
const A_USES_B: (&str, &str) = ("a.rs", "use crate::b::B;\npub struct A;\npub fn make() {}");

fn search(files: &[(&str, &str)]) -> Vec<Cycle> {
    let folder = tempfile::tempdir().unwrap();
    for (name, source) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, source).unwrap();
    }
    graph::cycles(folder.path(), Path::new("lib.rs"))
}

/// The members of each cycle.
fn cycles(files: &[(&str, &str)]) -> Vec<String> {
    search(files).iter().map(|cycle| cycle.members.join(" ")).collect()
}

/// The cycles of a crate in which `a.rs` uses `b.rs`, and `b.rs` has this source.
fn cycles_with(source: &str) -> Vec<String> {
    let root =
        "mod a; mod b; pub use a::{A as Renamed, make}; pub mod inner { pub use crate::a::*; }";
    cycles(&[("lib.rs", root), A_USES_B, ("b.rs", &format!("pub struct B; {source}"))])
}

#[test]
fn a_cycle_is_named_with_a_line_for_each_edge() {
    let found = search(&[
        ("lib.rs", "mod a; mod b; mod c; mod bystander;"),
        A_USES_B,
        ("b.rs", "\npub struct B(super::c::C);"),
        ("c.rs", "pub struct C;\n\nfn f() { crate::a::make() }"),
        ("bystander.rs", "use crate::a::A;"),
    ]);
    assert_eq!(
        Vec::from_iter(found.iter().map(Cycle::to_string)),
        ["cycle: a.rs -> b.rs -> c.rs -> a.rs\n  \
          a.rs:1 uses `crate::b::B` of b.rs\n  \
          b.rs:2 uses `super::c::C` of c.rs\n  \
          c.rs:3 uses `crate::a::make` of a.rs\n"]
    );
}

#[test]
fn every_way_to_name_an_item_is_an_edge() {
    for source in [
        "use crate::a::A;",
        "use super::{a::{A as _}};",
        "pub use crate::a::A;",
        "use crate::Renamed;",
        "use crate::inner::A;",
        "use crate::a::{self as other}; type T = other::A;",
        "use crate::a::*; fn f() { make() }",
        "use super::*; fn f() { let make = make(); }",
        "fn f() { use crate::a::A; }",
        "fn f() -> Vec<self::super::a::A> { Vec::new() }",
        "fn f() { crate::a::A::method() }",
        "impl crate::Renamed {}",
        "fn f() { println!(\"{:?}\", [1, crate::make()]) }",
        "use super::*; fn f() { vec![0..make()] }",
        "macro_rules! m { () => { $crate::a::make() } }",
        "#[command(value_parser = crate::a::make)] struct Flags;",
        "mod inline { use super::super::a::A; }",
        "use crate::a::MadeByAMacro;",
        "#[cfg(not(test))] use crate::a::A;",
    ] {
        assert_eq!(cycles_with(source), ["a.rs b.rs"], "{source}");
    }
}

#[test]
fn tests_comments_and_other_things_of_the_same_name_are_no_edges() {
    for source in [
        "",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(test)] mod tests;",
        "#[cfg(test)] use crate::a::A;",
        "impl B { #[cfg(test)] fn f() { crate::make() } }",
        "/// See [`crate::a::A`].\nconst TEXT: &str = \"crate::a::A\";",
        "use other_crate::a::A; type T = ::a::A;",
        "use super::*; fn f(make: u8) { println!(\"{}\", make); drop(make) }",
        "use super::*; fn f() { m!(B.make(), B { make: 1 }) }",
        "use super::*; fn make() {} fn f() { make() }",
        "use super::*; use other_crate::make; fn f() { make() }",
        "pub(in crate::b) fn f() {}",
    ] {
        assert_eq!(cycles_with(source), NONE, "{source}");
    }
}

#[test]
fn a_parent_depends_on_a_child_only_if_it_uses_it() {
    let with_parent = |source: &str| {
        let parent = format!("mod child; pub struct Shared; {source}");
        let child = "use super::Shared; pub fn child() {}";
        cycles(&[("lib.rs", "mod a;"), ("a/mod.rs", &parent), ("a/child.rs", child)])
    };
    for source in ["", "pub use child::child;", "pub(crate) use self::child::*;"] {
        assert_eq!(with_parent(source), NONE, "{source}");
    }
    for source in [
        "use child::child;",
        "fn f() { child::child() }",
        "pub use child::child; fn f() { child() }",
        "pub use child::*; fn f() { crate::a::child::child() }",
    ] {
        assert_eq!(with_parent(source), ["a/child.rs a/mod.rs"], "{source}");
    }
}

#[test]
fn a_macro_belongs_to_the_file_that_defines_it() {
    let found = cycles(&[
        ("lib.rs", "#[macro_use] mod a; mod b;"),
        ("a.rs", "use crate::b::B; macro_rules! m { () => {} }"),
        ("b.rs", "pub struct B; m!();"),
    ]);
    assert_eq!(found, ["a.rs b.rs"]);
}

#[test]
fn globs_that_import_each_other_end() {
    let found = cycles(&[
        ("lib.rs", "mod a; mod b; pub use a::*; pub use b::*;"),
        ("a.rs", "pub use crate::*; pub struct A(String);"),
        ("b.rs", "pub use crate::*; pub struct B(A);"),
    ]);
    assert_eq!(found, NONE);
}

#[test]
fn folders_can_form_a_cycle_where_their_files_do_not() {
    let with_lower = |source| {
        cycles(&[
            ("lib.rs", "mod top;"),
            ("top/mod.rs", "mod a; mod b;"),
            ("top/a/mod.rs", "mod high; mod low; pub use low::Low;"),
            ("top/a/high.rs", "use crate::top::b::Middle;"),
            ("top/a/low.rs", "pub struct Low;"),
            ("top/b.rs", "mod middle; pub use middle::Middle;"),
            ("top/b/middle.rs", source),
        ])
    };
    assert_eq!(with_lower("pub struct Middle;"), NONE);
    assert_eq!(with_lower("pub struct Middle(crate::top::a::Low);"), ["top/a/ top/b/"]);
}

#[test]
fn a_file_and_a_folder_can_form_a_cycle() {
    let found = cycles(&[
        ("lib.rs", "mod a; #[path = \"between.rs\"] mod b;"),
        ("a/mod.rs", "pub mod high; pub mod low;"),
        ("a/high.rs", "use crate::b::Middle;"),
        ("a/low.rs", "pub struct Low;"),
        ("between.rs", "pub struct Middle(crate::a::low::Low);"),
    ]);
    assert_eq!(found, ["a/ between.rs"]);
}
