//! `flamegraph.html` and `diff.html`: one page, whose source is in `analyzer/page`, over two kinds
//! of data.

pub(crate) mod data;
mod run;
mod sources;

use data::Data;
pub use run::page;

macro_rules! page_files {
    ($($name:literal),*) => { [$(include_str!(concat!("../../../page/src/", $name))),*] };
}

/// Each comes after those whose top-level values it needs as it loads.
const MODULES: [&str; 15] = page_files![
    "dom.js",
    "format.js",
    "state.js",
    "transforms.js",
    "stacks.js",
    "selection.js",
    "tree.js",
    "colours.js",
    "header.js",
    "timeline.js",
    "console.js",
    "flame.js",
    "functions.js",
    "details.js",
    "main.js"
];
const FRAME: [&str; 2] = page_files!["page.html", "page.css"];

pub(crate) fn html(data: &Data) -> String {
    let [template, style] = FRAME;
    let json = serde_json::to_string(data).expect("plain data with text keys");
    template
        .replacen("<!--style-->", &format!("<style>\n{style}</style>"), 1)
        .replacen("<!--script-->", &format!("<script type=\"module\">\n{}</script>", script()), 1)
        // Last, so that nothing in it is taken for a slot. Without `<` it cannot end its element.
        .replacen("\"data goes here\"", &json.replace('<', "\\u003c"), 1)
}

/// The modules as one. They then share a scope, and need no imports.
fn script() -> String {
    let mut is_import = false;
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n')).filter(|line| {
        let is_skipped = is_import || line.starts_with("import ");
        is_import = is_skipped && !line.trim_end().ends_with(';');
        !is_skipped
    });
    lines.collect()
}
