//! Puts the page's source, from `analyzer/page/src`, and its data into one HTML file.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use include_dir::{Dir, include_dir};

use super::data::Page;
use crate::support::gzip;

/// A fast gzip level, since every run ends by writing its page.
const COMPRESSION_LEVEL: u32 = 3;

/// The page's HTML, style sheet and scripts. The browser starts at `main.js`.
static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/page/src");

fn source(name: &str) -> &'static str {
    SOURCES.get_file(name).and_then(|file| file.contents_utf8()).expect("a source of the page")
}

/// The whole page, which loads no other file.
pub fn html(page: &Page) -> String {
    // JSON without a `<` cannot end the script element around it.
    let imports = import_map().to_string().replace('<', "\\u003c");
    let scripts = format!(
        "<script type=\"importmap\">{imports}</script>\n\
         <script type=\"module\">import \"qperf/main.js\";</script>"
    );
    let data = serde_json::to_vec(page).expect("plain data with text keys");
    source("page.html")
        .replacen("<!--style-->", &format!("<style>\n{}</style>", source("page.css")), 1)
        .replacen("<!--script-->", &scripts, 1)
        .replacen("<!--data-->", &BASE64_STANDARD.encode(gzip(&data, COMPRESSION_LEVEL)), 1)
}

/// Maps `qperf/NAME` to a `data:` URL that holds the module NAME.
fn import_map() -> serde_json::Value {
    let names = SOURCES.files().filter_map(|file| file.path().to_str());
    let imports = names.filter(|name| name.ends_with(".js")).map(|name| {
        // A `data:` URL has no folder, so a relative import has to go through the map too.
        let source = source(name).replace(" from \"./", " from \"qperf/");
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
