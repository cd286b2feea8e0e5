//! Gives the frames of a Firefox profile their files and lines. The crate that writes the profile
//! knows only labels, so each frame first gets a numbered label, which is replaced here.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Result, Value};

use crate::model::Frame;
use crate::query::View;
use crate::support::{Table, intern};

/// The start of a numbered label. No function name or console line contains this character.
const PREFIX: char = '\0';

/// A JSON object whose members are left unparsed, since some are large.
type Object = BTreeMap<String, Box<RawValue>>;

pub fn numbered_label(number: usize) -> String {
    format!("{PREFIX}{number}")
}

/// Rewrites the profile's JSON, with the function, file and line of `labelled[n]` in place of label n.
pub fn resolve_labels(json: &[u8], labelled: &[Frame], view: &View) -> Result<Vec<u8>> {
    let mut root: Object = serde_json::from_slice(json)?;
    let mut threads: Vec<Object> = member(&root, "threads")?;
    let (profile, hottest) = (view.profile, hottest_files(view));
    for thread in &mut threads {
        let mut strings: Vec<String> = member(thread, "stringArray")?;
        let [mut frames, mut functions]: [Value; 2] =
            [member(thread, "frameTable")?, member(thread, "funcTable")?];
        let number = |value: &Value| value.as_u64().unwrap_or_default() as usize;
        let (mut files, mut firsts) = (Table::<String>::default(), FxHashMap::default());
        for index in 0..number(&frames["length"]) {
            let own = number(&frames["func"][index]);
            let name = number(&functions["name"][own]);
            let label = strings[name].strip_prefix(PREFIX).and_then(|it| it.parse::<usize>().ok());
            let Some(&frame) = label.and_then(|label| labelled.get(label)) else { continue };
            let label = profile.sites.label(frame.function);
            let (function, file) =
                firsts.entry(label).or_insert((own, hottest.get(label).map(String::as_str)));
            strings[name] = if *function == own { label.into() } else { String::new() };
            frames["func"][index] = (*function).into();
            // The format gives a function one file, so a line from another would point at the wrong text.
            if let Some((path, line)) = frame.source.map(|(id, line)| (profile.file(id), line))
                && *file.get_or_insert(path) == path
            {
                let file = strings.len() + intern(&mut files, path) as usize;
                (functions["fileName"][*function], frames["line"][index]) =
                    (file.into(), line.into());
            }
        }
        strings.extend(files);
        thread.insert("stringArray".into(), to_raw_value(&strings)?);
        thread.insert("frameTable".into(), to_raw_value(&frames)?);
        thread.insert("funcTable".into(), to_raw_value(&functions)?);
    }
    root.insert("threads".into(), to_raw_value(&threads)?);
    serde_json::to_vec(&root)
}

/// The file of each function's hottest line, by its name. A function that a macro wrote has lines in
/// several files, and which of them is sampled first is chance.
fn hottest_files(view: &View) -> FxHashMap<String, String> {
    // Of two functions with one name, the costlier comes last and so replaces the other in the map.
    let files = view.functions().into_iter().rev().filter_map(|function| {
        Some((function.name, function.hottest_line?.rsplit_once(':')?.0.to_owned()))
    });
    files.collect()
}

fn member<T: DeserializeOwned>(object: &Object, name: &str) -> Result<T> {
    serde_json::from_str(object[name].get())
}
