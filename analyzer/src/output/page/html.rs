//! Puts the page's source, from `analyzer/page/src`, and its data into one HTML file.

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::data::Page;

/// A low level, as every run waits for its page.
const COMPRESSION_LEVEL: u32 = 3;

macro_rules! source {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/page/src/", $name))
    };
}

macro_rules! named_sources {
    ($($name:literal),*) => { &[$(($name, source!($name))),*] };
}

/// Every script of the page, with its file name. The browser starts at `main.js`.
const MODULES: &[(&str, &str)] = named_sources![
    "calls.js",
    "cells.js",
    "changes.js",
    "code.js",
    "colours.js",
    "columns.js",
    "console.js",
    "costs.js",
    "data.js",
    "details.js",
    "dom.js",
    "finds.js",
    "flame.js",
    "format.js",
    "functions.js",
    "header.js",
    "legend.js",
    "lookups.js",
    "main.js",
    "profile.js",
    "refill.js",
    "scope.js",
    "selection.js",
    "stacks.js",
    "state.js",
    "summary.js",
    "switcher.js",
    "timeline.js",
    "transforms.js",
    "tree.js",
    "typing.js",
    "weights.js"
];

/// The whole page, which loads no other file.
pub fn html(page: &Page) -> String {
    let scripts = format!(
        "<script type=\"importmap\">{}</script>\n\
         <script type=\"module\">import \"qperf/main.js\";</script>",
        script_json(&import_map())
    );
    source!("page.html")
        .replacen("<!--style-->", concat!("<style>\n", source!("page.css"), "</style>"), 1)
        .replacen("<!--script-->", &scripts, 1)
        .replacen("<!--data-->", &packed(page), 1)
}

/// The data as compressed JSON, in Base64.
fn packed(page: &Page) -> String {
    let json = serde_json::to_vec(page).expect("plain data with text keys");
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(COMPRESSION_LEVEL));
    let compressed = encoder.write_all(&json).and_then(|()| encoder.finish());
    BASE64_STANDARD.encode(compressed.expect("written to memory"))
}

/// JSON that holds no `<`, so that it cannot end the script element around it.
fn script_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data with text keys").replace('<', "\\u003c")
}

/// Maps `qperf/NAME` to a `data:` URL that holds the module NAME.
fn import_map() -> serde_json::Value {
    let imports = MODULES.iter().map(|(name, source)| {
        // A `data:` URL has no folder, so a relative import has to go through the map too.
        let source = source.replace(" from \"./", " from \"qperf/");
        // The comment gives the module its name in the browser's debugger and in stack traces.
        (format!("qperf/{name}"), data_url(&format!("{source}//# sourceURL=qperf/{name}")))
    });
    serde_json::json!({ "imports": BTreeMap::from_iter(imports) })
}

/// Escapes only what a URL parser would drop or misread, which keeps the page small and legible.
fn data_url(script: &str) -> String {
    let escaped = ['%', '#', '\t', '\n', '\r'].into_iter().fold(script.to_owned(), |text, sign| {
        text.replace(sign, &format!("%{:02X}", u32::from(sign)))
    });
    format!("data:text/javascript;charset=utf-8,{escaped}")
}
