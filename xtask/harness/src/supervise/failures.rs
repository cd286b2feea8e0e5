//! Finds the console lines which say that the guest has failed.

use std::sync::LazyLock;

use regex::{Match, Regex};

use crate::job::FailOn;

/// These patterns mean failure whatever follows them, so the line need not be complete.
const AT_ONCE: &[&str] = &[
    r"(?i:kernel panic|panicked at)|^\W*(panic|PANIC)[:(]",
    r"ZEPHYR FATAL ERROR|PROJECT EXECUTION FAILED|ASSERTION FAIL",
];

/// What may stand before a message: a kernel's time stamp, or the prompt.
const START: &str = r"(^|\] |[#$>] )\s*";

/// These patterns count only in a complete line. In each, `@` stands for [`START`].
const WHOLE_LINES: &[&str] = &[
    // A shell prints these when a signal kills a program, or when a script's command is not found.
    r"Segmentation fault( \(core dumped\))?\s*$",
    r"(@|[^\w ]|\d)(Bus error|Illegal instruction|Floating point exception|Trace/breakpoint trap|Bad system call|Aborted|Killed)( \(core dumped\))?\s*$",
    r": line \d+: +\d+ (Segmentation fault|Bus error|Illegal instruction|Floating point exception|Aborted|Killed)\b",
    r"^\S+: (line )?\d+: \S+: (command )?not found\s*$",
    // Linux.
    r"(@|error: )Oops( ?\[#|: | - )|(@|watchdog: )BUG: |kernel BUG at |Unable to handle kernel ",
    r"\]: (segfault at|unhandled signal) |[Oo]ut of memory: Kill|stack smashing detected",
    // LK.
    r"@(panic \(caller |(CRASH|HALT): .*software panic)",
    // U-Boot and xv6.
    r#""Synchronous Abort" handler|^Unhandled exception: "#,
    r"usertrap\(\): unexpected scause|SOME TESTS FAILED|^(test \w+: .*)?FAILED( -- .*)?\s*$",
    // Assertions of C libraries and of NuttX, and the hooks of FreeRTOS's demos.
    r#"\b[Aa]ssert(ion)? ([`'"].*['"] )?failed\b"#,
    r"@(ASSERT! |vAssertCalled|Malloc failed|(ERROR: )?[Ss]tack overflow (in|detected))",
    // TAP and KTAP, Unity, Rust, Zephyr's ztest, NuttX's ostest, cmocka and GoogleTest, and LTP.
    r"@(not ok\b|Bail out!)",
    r":\d+:[\w(), ]+:FAIL\b|^\d+ Tests [1-9]\d* Failures",
    r"test result: FAILED",
    r"^ ?FAIL - |^TESTSUITE \S+ failed",
    r"^ostest_main: Exiting with status -?[1-9]",
    r"^\[  FAILED  \] |\b(TFAIL|TBROK) *: ",
];

/// A test that passed may name a failure, and TAP marks the failures that are expected.
const EXCUSED: &str = r"@(ok \d|PASS\b|\[ +(OK|RUN) +\])|:PASS\s*$|\bnot ok\b.*# *(?i:TODO|SKIP)";

/// The banner of xv6's `usertests`, which cause traps on purpose and report real failures separately.
const TRAPS_ON_PURPOSE: &str = "usertests starting";

static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [AT_ONCE, WHOLE_LINES, &[EXCUSED]].map(|patterns| {
        Regex::new(&patterns.join("|").replace('@', START)).expect("valid patterns")
    })
});

pub struct FailureLines<'a> {
    fail_on: &'a FailOn,
    /// Whether the guest has printed [`TRAPS_ON_PURPOSE`].
    expects_traps: bool,
}

pub struct Failure<'a> {
    /// What a message should show of the line.
    pub quote: &'a str,
    /// How far into the line the match reaches.
    pub end: usize,
}

impl<'a> FailureLines<'a> {
    pub fn new(fail_on: &'a FailOn) -> Self {
        Self { fail_on, expects_traps: false }
    }

    /// Finds a failure in a line. A match is ignored if it may be the echo of the command `echoed`.
    pub fn find<'b>(
        &mut self,
        line: &'b str,
        is_whole: bool,
        echoed: Option<&str>,
    ) -> Option<Failure<'b>> {
        let find = |pattern: &Regex| {
            let is_echo = |found: &Match| {
                echoed.is_some_and(|it| pattern.is_match(it) || it.contains(found.as_str().trim()))
            };
            let found = pattern.find(line).filter(|found| !found.is_empty() && !is_echo(found))?;
            Some(Failure { quote: found.as_str(), end: found.end() })
        };
        let [at_once, whole_lines, excused] = match self.fail_on {
            FailOn::Nothing => return None,
            FailOn::Own(pattern) => return find(pattern),
            FailOn::KnownLines => &*PATTERNS,
        };
        self.expects_traps |= line.contains(TRAPS_ON_PURPOSE);
        let is_excused =
            || excused.is_match(line) || self.expects_traps && line.contains("usertrap()");
        match find(at_once) {
            None if is_whole => {
                let failure = find(whole_lines)?;
                (!is_excused()).then_some(Failure { quote: line.trim(), ..failure })
            }
            failure => failure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those of the lines, one after another, that are failures.
    fn failures(console: &str) -> Vec<&str> {
        let mut lines = FailureLines::new(&FailOn::KnownLines);
        console.lines().filter(|line| lines.find(line, true, None).is_some()).collect()
    }

    #[test]
    fn the_failures_of_kernels_shells_and_test_runners_are_known() {
        let console = r#"[ 1.2] Kernel panic - not syncing: VFS
panic: acquire
panic (caller 0x80001b9c): no memory
CRASH: starting debug shell, reason 'software panic'
[kernel] Panicked at a.rs:3
PROJECT EXECUTION FAILED
ASSERTION FAIL [x > 0] @ main.c:12
 FAIL - test_sleep in 0.002 seconds
_assert: Assertion failed : at file: sem.c:71 task: nsh_main
a: a.c:3: main: Assertion `x' failed.
assertion "x" failed: file "a.c", line 3
ostest_main: Exiting with status 1
ASSERT! Line 1263, file tasks.c
Stack overflow in IDLE
Segmentation fault
60% Segmentation fault (core dumped)
Killed
/ # Bus error
....Illegal instruction
Aborted (core dumped)
./run.sh: line 3:   71 Aborted                 ./bench
/run.sh: line 3: bench: not found
usertrap(): unexpected scause 0xd pid=3
test copyin: FAILED
SOME TESTS FAILED
[    3.100000] Internal error: Oops: 0000000096000004 [#1] SMP
[    3.100000] Oops [#1]
[    3.100000] BUG: kernel NULL pointer dereference, address: 0000000000000000
watchdog: BUG: soft lockup - CPU#0 stuck for 22s!
[    3.100000] bench[71]: segfault at 0 ip 0000000000401000
not ok 2 - parses
not ok
[    0.500000]     not ok 1 example_test
# not ok 3 nested
Bail out! no disk
test/a.c:21:test_add:FAIL: Expected 2 Was 3
3 Tests 1 Failures 0 Ignored
test result: FAILED. 3 passed; 1 failed; 0 ignored
[  FAILED  ] Suite.Test
read01.c:40: TFAIL: read returned 0"#;
        assert_eq!(failures(console), Vec::from_iter(console.lines()));
    }

    #[test]
    fn talk_of_failures_is_none() {
        let console = "Kernel command line: console=ttyS0 panic=-1 oops=panic
pvpanic: loaded
panic_on_oops=1
[    0.100000] [Firmware Bug]: TSC doesn't count with P0 frequency!
[    0.100000] DEBUG: probing
[    0.100000] ramoops: using 0x1000@0x2000
[    0.200000] Spectre V2 : Mitigation: Retpolines
[    0.300000] cfg80211: failed to load regulatory.db
[    0.300000] acpi PNP0A03:00: fail to add MMCONFIG information
[FAILED] Failed to start Load Kernel Modules.
PROJECT EXECUTION SUCCESSFUL
SUITE PASS - 100.00% [a]: pass = 3, fail = 0, skip = 0
test result: ok. 3 passed; 0 failed; 0 ignored
0 assertions failed
3 Tests 0 Failures 0 Ignored
test/a.c:21:test_assert_failed:PASS
not ok 2 - parses # TODO not written
not ok 3 # skip no disk
ok 4 - survives a Segmentation fault
ok 5 assertion failed is caught
it is not ok to sleep here
not okay
# Totals: pass:3 fail:0
Killed 3 idle workers
Transactions Aborted
Aborted: 0
key not found
TESTS FAILED: 0
ostest_main: Exiting with status 0
usertests starting
test kernmem: usertrap(): unexpected scause 0xd pid=7
ALL TESTS PASSED";
        assert_eq!(failures(console), [""; 0]);
    }

    #[test]
    fn a_line_that_may_yet_be_excused_is_judged_only_when_it_is_whole() {
        let mut lines = FailureLines::new(&FailOn::KnownLines);
        assert!(lines.find("not ok 2 - parses", false, None).is_none());
        assert!(lines.find("Kernel panic", false, None).is_some());
        assert!(
            lines.find("# grep 'Kernel panic", false, Some("grep 'Kernel panic' log")).is_none()
        );
        assert!(lines.find("# grKernel panic", false, Some("grep x")).is_some());
    }
}
