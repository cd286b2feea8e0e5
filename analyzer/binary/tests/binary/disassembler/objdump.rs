//! Runs llvm-objdump, and splits what it prints into mnemonics and operands.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use qperf_ci::{Program, Target};

use crate::assemble::TOOLS;

static OBJDUMP: LazyLock<PathBuf> = LazyLock::new(|| TOOLS.program(Program::Objdump).unwrap());

/// Words that come before an x86 mnemonic, on its line or on one of their own.
const PREFIXES: [&str; 16] = [
    "lock", "rep", "repne", "notrack", "data16", "addr32", "rex64", "cs", "ds", "es", "fs", "gs",
    "ss", "xacquire", "xrelease", "{vex}",
];

/// One instruction, as the disassembler prints it.
#[derive(Debug)]
pub struct Line<'a> {
    pub address: u64,
    pub length: usize,
    /// The instruction, where that is printed as one 32-bit word, as Arm code is and Thumb code is not.
    pub word: Option<u32>,
    /// Whether the instruction has an x86 `rep` prefix.
    pub is_repeated: bool,
    /// Empty for a prefix on a line of its own.
    pub mnemonic: &'a str,
    pub operands: Vec<&'a str>,
}

impl Line<'_> {
    /// The operand with this index, or an empty string if there is none.
    pub fn operand(&self, index: usize) -> &str {
        self.operands.get(index).unwrap_or(&"")
    }

    /// The last operand, which is where a jump goes.
    pub fn target(&self) -> Option<u64> {
        number(self.operands.last()?).map(i64::cast_unsigned)
    }
}

/// Reads decimal or hexadecimal, with or without Arm's `#`.
pub fn number(text: &str) -> Option<i64> {
    let text = text.trim_start_matches('#');
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    Some(magnitude.ok()?.cast_signed().wrapping_mul(sign))
}

/// The extensions are named, so that every version of LLVM knows much the same instructions.
fn flags(target: Target) -> &'static [&'static str] {
    const RISCV: &str = "--mattr=+m,+a,+f,+d,+c,+v,+h,+zba,+zbb,+zbs,+zicbom,+zicboz,+svinval";
    match target {
        Target::Riscv64 | Target::Riscv32 => &[RISCV, "-Mno-aliases"],
        Target::Aarch64 => &["--mattr=+v8.8a,+sve2,+mte,+aes,+sha3", "-Mno-aliases"],
        Target::X86_64 | Target::I386 => &["--x86-asm-syntax=intel"],
        Target::Loongarch64 => &["--mattr=+d"],
        Target::CortexM => &["--triple=thumbv8m.main", "--mcpu=cortex-m33"],
        Target::Arm => &["--mcpu=cortex-a15"],
    }
}

/// Calls `each` with the instructions under each of `symbols`, or under every symbol of `elf`.
pub fn disassemble(
    target: Target,
    elf: &Path,
    symbols: Option<&[&str]>,
    mut each: impl FnMut(&[Line]),
) {
    // A kernel has too many names for a command line, so they go in a file of arguments.
    let selection = tempfile::NamedTempFile::new().unwrap();
    let flag = symbols.map(|names| format!("'--disassemble-symbols={}'", names.join(",")));
    fs::write(&selection, flag.as_deref().unwrap_or("--disassemble")).unwrap();
    let mut command = Command::new(&*OBJDUMP);
    command
        .arg(format!("@{}", selection.path().display()))
        .args(flags(target))
        .arg(elf)
        .stdout(Stdio::piped());
    let mut objdump = command.spawn().unwrap();
    let mut output = BufReader::with_capacity(1 << 16, objdump.stdout.take().unwrap());
    let mut paragraph = String::new();
    loop {
        let length = output.read_line(&mut paragraph).unwrap();
        if length <= "\n".len() {
            each(&paragraph.lines().filter_map(parse).collect::<Vec<_>>());
            paragraph.clear();
        }
        if length == 0 {
            break;
        }
    }
    assert!(objdump.wait().unwrap().success(), "llvm-objdump failed on {}", elf.display());
}

/// `None` for headings, data, and bytes that are no instruction.
fn parse(text: &str) -> Option<Line<'_>> {
    let (address, text) = text.split_once(": ")?;
    let address = u64::from_str_radix(address.trim_start(), 16).ok()?;
    let (bytes, text) = text.split_once('\t')?;
    let length = bytes.bytes().filter(u8::is_ascii_hexdigit).count() / 2;
    let word = u32::from_str_radix(bytes.trim(), 16).ok().filter(|_| length == 4);
    if text.contains("<unknown>") || text.starts_with('.') {
        return None;
    }
    let (mut text, mut is_repeated) = (text.trim_start(), false);
    loop {
        let (mnemonic, rest) = text.split_once(['\t', ' ']).unwrap_or((text, ""));
        if !PREFIXES.contains(&mnemonic) {
            return Some(Line {
                address,
                length,
                word,
                is_repeated,
                mnemonic,
                operands: operands(rest),
            });
        }
        is_repeated |= mnemonic.starts_with("rep");
        text = rest.trim_start();
    }
}

/// Splits at the commas outside brackets, up to a comment or a symbol's name.
fn operands(text: &str) -> Vec<&str> {
    let (mut operands, mut start, mut end, mut depth) = (Vec::new(), 0, text.len(), 0);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b',' if depth == 0 => {
                operands.push(text[start..index].trim());
                start = index + 1;
            }
            b'<' | b'@' | b'/' | b'#' => {
                let rest = &text[index..];
                if rest.starts_with(['<', '@']) || rest.starts_with("//") || rest.starts_with("# ")
                {
                    end = index;
                    break;
                }
            }
            _ => {}
        }
    }
    operands.extend(Some(text[start..end].trim()).filter(|last| !last.is_empty()));
    operands
}
