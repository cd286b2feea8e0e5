//! Lays the rules of all sources over each other.

use qperf_format::code_map::CodeMap;

use super::survey::Survey;
use super::{cfi, derive, orc};
use crate::files::Binary;

/// All that the plugin needs to recognize the code of `binary` and to unwind through it.
pub fn code_map(binary: &Binary) -> CodeMap {
    let symbols = binary.symbols();
    let function_starts = symbols.symbols.iter().map(|symbol| symbol.start).collect();
    let map = CodeMap { sections: binary.sections(), function_starts, ..CodeMap::default() };
    let orc = orc::rules(binary, &map);
    let cfi = cfi::rules(binary, &map, &orc);
    let survey = Survey::new(binary.arch(), &map, &symbols, &orc, &cfi);
    let derived = derive::rules(binary, &symbols, &survey, &cfi.table);
    let (rows, rules) = orc.over(&derived).over(&cfi.table).into_rows();
    CodeMap { jumped_to: survey.jumped_to, rows, rules, ..map }
}
