//! The findings of `doctor`: what a QEMU and an ELF offer a profile, and what would make the profile better.

use qperf_analyzer::internal::text::{grouped, printable};
use qperf_binary::{Binary, Expressions, Proposal, code_map, sets_frame_pointer};

use crate::kernels::KnownKernel;
use crate::qemu::{Installation, Scratch};

/// The share of functions that should have unwind rules. Hand-written assembly keeps any build below 100%.
const ENOUGH_RULES_PERCENT: usize = 90;
/// A build counts as having frame pointers if this share of its functions set one. Leaf functions may not.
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
    let Installation { version, api, .. } = match Installation::probe(program, scratch) {
        Ok(installation) => installation,
        Err(error) => {
            let text = error.to_string();
            return vec![Finding { grade: Grade::Broken, subject: "QEMU", text }];
        }
    };
    vec![
        finding("QEMU", format!("{program} {version}"), None),
        finding("plugin", format!("loads, with API {api}"), None),
    ]
}

/// Checks the ELF's symbols and unwind information. No finding is `Broken`, as any ELF can be profiled.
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
    // A function's unwind rule is from the compiler's CFI, or else qperf derived it from the code.
    let rules = || functions.iter().filter_map(|it| map.rule_at(it.start));
    let with_rule = share(rules().count());
    let with_cfi = share(rules().filter(|rule| !rule.derived).count());
    let with_frame =
        share(functions.iter().filter(|it| sets_frame_pointer(binary, &table, it)).count());
    let has_dwarf = has(".debug_info") && has(".debug_line");
    let has_enough_rules = with_rule >= ENOUGH_RULES_PERCENT;
    let has_frame_pointers = with_frame >= FRAME_POINTER_PERCENT;

    let fact = format!("{} in the code", grouped(symbols.len() as u64));
    let advice = advise(
        functions.is_empty(),
        "for names, set strip = false in the cargo profile",
        "for names, give the ELF from before `strip`, and link without -s",
    );
    let mut findings = vec![finding("symbols", fact, advice)];

    let advice = advise(
        !has_dwarf,
        "for inlined functions and source lines, set debug = true in the cargo profile",
        "for inlined functions and source lines, compile with -g",
    );
    findings.push(finding("DWARF", if has_dwarf { "present" } else { "missing" }.into(), advice));
    if functions.is_empty() {
        return findings;
    }

    let derived = with_rule - with_cfi;
    let fact = format!("for {with_cfi}% of functions; {derived}% more are unwound from their code");
    let advice = advise(
        with_cfi < ENOUGH_RULES_PERCENT && !(has_dwarf && has_enough_rules && with_cfi > 0),
        "for surer stacks, set debug = true or -C force-unwind-tables=yes, and keep .eh_frame in the linker script",
        "for surer stacks, compile with -g or -fasynchronous-unwind-tables, and keep .eh_frame in the linker script",
    );
    findings.push(finding("CFI", fact, advice));

    let remark = if has_enough_rules && !has_frame_pointers { "; none are needed" } else { "" };
    let advice = advise(
        !has_enough_rules && !has_frame_pointers,
        "where there is no CFI, -C force-frame-pointers=yes keeps stacks whole",
        "where there is no CFI, -fno-omit-frame-pointer keeps stacks whole",
    );
    findings.push(finding(
        "frame pointers",
        format!("in {with_frame}% of functions{remark}"),
        advice,
    ));
    findings.extend((has_dwarf && !binary.needs_loader()).then(|| of_tasks(binary)));
    findings
}

/// Says how the kernel's tasks get their names, or proposes flags that would name them.
fn of_tasks(kernel: &Binary) -> Finding {
    const MOST_PROPOSALS: usize = 3;
    if let Some(known) = KnownKernel::of(kernel)
        && let Some([_, name, ..]) = known.reading(kernel, false)
    {
        let advice = name
            .is_empty()
            .then_some("this build stores no names for them; turn those on in its configuration");
        return finding("tasks", format!("read as in {}", known.name), advice);
    }
    let flags = |Proposal { id, name }: &Proposal| {
        let name = name.as_ref().map(|name| format!(" --task-name '{name}'")).unwrap_or_default();
        printable(&format!("--task-id '{id}'{name}")).into_owned()
    };
    let proposals = Expressions::over(kernel, |it| it.proposals());
    match Vec::from_iter(proposals.iter().take(MOST_PROPOSALS).map(flags)).join("\n") {
        none if none.is_empty() => finding(
            "tasks",
            "none found; if the kernel has some, --task-id and --task-name can read them".into(),
            None,
        ),
        lines => finding(
            "tasks",
            "not a known kernel; its debug information suggests these flags:".into(),
            Some(&lines),
        ),
    }
}

/// Whether the name is mangled in Rust's v0 scheme, or in its legacy scheme, which ends in a hash.
fn is_rust_name(name: &str) -> bool {
    name.starts_with("_RN") || name.starts_with("_ZN") && name.contains("17h")
}
