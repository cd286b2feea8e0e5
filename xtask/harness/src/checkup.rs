//! The findings of `doctor`: what a QEMU and an ELF offer a profile, and what would make the profile better.

use qperf_analyzer::internal::text::grouped;
use qperf_binary::{Binary, code_map, sets_frame_pointer};
use qperf_format::settings::FIRST_API_WITH_STACKS;

use crate::qemu::{Installation, Scratch};

/// The share of functions that should have unwind rules. Hand-written assembly keeps any build below 100%.
const ENOUGH_RULES_PERCENT: usize = 90;
/// The share of functions that shows a build to keep frame pointers. Leaf functions may still omit theirs.
const FRAME_POINTER_PERCENT: usize = 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Grade {
    Good,
    Improvable,
    Broken,
}

pub struct Finding {
    pub grade: Grade,
    pub subject: &'static str,
    pub text: String,
}

/// A finding is good unless it comes with advice.
fn finding(subject: &'static str, fact: String, advice: Option<&str>) -> Finding {
    match advice {
        None => Finding { grade: Grade::Good, subject, text: fact },
        Some(advice) => {
            Finding { grade: Grade::Improvable, subject, text: format!("{fact}\n{advice}") }
        }
    }
}

pub fn of_qemu(program: &str, scratch: &Scratch) -> Vec<Finding> {
    let Installation { version, api } = match Installation::probe(program, scratch) {
        Ok(installation) => installation,
        Err(error) => {
            return vec![Finding {
                grade: Grade::Broken,
                subject: "QEMU",
                text: error.to_string(),
            }];
        }
    };
    let flat = "profiles are flat, as it cannot read stacks; install QEMU 9.2 or newer";
    vec![
        finding("QEMU", format!("{program} {version}"), None),
        finding(
            "plugin",
            format!("loads, with API {api}"),
            (api < FIRST_API_WITH_STACKS).then_some(flat),
        ),
    ]
}

pub fn of_elf(binary: &Binary) -> Vec<Finding> {
    let (table, map) = (binary.symbols(), code_map(binary));
    let symbols = &table.symbols;
    let has = |section| binary.content(section).is_some();
    let is_rust = symbols.iter().flat_map(|it| &it.names).any(|name| is_rust_name(name))
        || binary.content(".comment").is_some_and(|(_, it)| it.windows(5).any(|it| it == b"rustc"));
    let advise = |is_needed: bool, rust, c| is_needed.then_some(if is_rust { rust } else { c });

    let functions: Vec<_> =
        symbols.iter().filter(|it| it.is_function).map(|it| it.start..it.end).collect();
    let share = |count: usize| 100 * count / functions.len().max(1);
    // `stated` functions have a rule from the compiler's CFI. `ruled` ones may have a derived rule instead.
    let stated =
        functions.iter().filter(|it| map.rule_at(it.start).is_some_and(|rule| !rule.derived));
    let ruled = functions.iter().filter(|it| map.rule_at(it.start).is_some());
    let (stated, ruled) = (share(stated.count()), share(ruled.count()));
    let framed =
        share(functions.iter().filter(|it| sets_frame_pointer(binary, &table, it)).count());
    let has_dwarf = has(".debug_info") && has(".debug_line");

    let mut findings = vec![
        finding(
            "symbols",
            format!("{} in the code", grouped(symbols.len() as u64)),
            advise(
                functions.is_empty(),
                "for names, set strip = false in the cargo profile",
                "for names, give the ELF from before `strip`, and link without -s",
            ),
        ),
        finding(
            "DWARF",
            if has_dwarf { "present" } else { "missing" }.into(),
            advise(
                !has_dwarf,
                "for inlined functions and source lines, set debug = true in the cargo profile",
                "for inlined functions and source lines, compile with -g",
            ),
        ),
    ];
    if functions.is_empty() {
        return findings;
    }
    findings.push(finding(
        "CFI",
        format!("for {stated}% of functions; {}% more are unwound from their code", ruled - stated),
        advise(
            stated < ENOUGH_RULES_PERCENT && !(has_dwarf && ruled >= ENOUGH_RULES_PERCENT && stated > 0),
            "for surer stacks, set debug = true or -C force-unwind-tables=yes, and keep .eh_frame in the linker script",
            "for surer stacks, compile with -g or -fasynchronous-unwind-tables, and keep .eh_frame in the linker script",
        ),
    ));
    let is_enough = ruled >= ENOUGH_RULES_PERCENT || framed >= FRAME_POINTER_PERCENT;
    let remark = if is_enough && framed < FRAME_POINTER_PERCENT { "; none are needed" } else { "" };
    findings.push(finding(
        "frame pointers",
        format!("in {framed}% of functions{remark}"),
        advise(
            !is_enough,
            "where there is no CFI, -C force-frame-pointers=yes keeps stacks whole",
            "where there is no CFI, -fno-omit-frame-pointer keeps stacks whole",
        ),
    ));
    findings
}

/// Whether the name is mangled in Rust's v0 scheme, or in its legacy scheme, which ends in a hash.
fn is_rust_name(name: &str) -> bool {
    name.starts_with("_RN") || name.starts_with("_ZN") && name.contains("17h")
}
