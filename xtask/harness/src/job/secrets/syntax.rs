//! Finds the parts of a text or of a QEMU argument that are secret, or may be, by their syntax.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Match, Regex};

/// The options of QEMU that hand data to the guest, and their settings that hold none.
const DATA_OPTIONS: [&str; 4] = ["fw_cfg", "smbios", "semihosting-config", "set"];
const PUBLIC_SETTINGS: &str =
    "qom-type id keyid format name file path gen_id type enable target chardev userspace";
/// Common parameters of a kernel, which say how it boots and hold nothing private.
const PUBLIC_PARAMETERS: &str = "console earlycon earlyprintk root rootfstype rootwait ro rw init \
                                 rdinit panic quiet debug loglevel nokaslr mitigations mem maxcpus --";

macro_rules! pattern {
    ($($text:literal)+) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(concat!($($text),+)).expect("a valid pattern"));
        &*PATTERN
    }};
}

/// A part of a text that is not to be stored.
#[derive(Clone, Debug)]
pub struct Span {
    pub bytes: Range<usize>,
    /// Whether the syntax says that it is a secret, and not only that it could hold one.
    pub is_certain: bool,
}

impl Span {
    pub fn new(bytes: Range<usize>, is_certain: bool) -> Self {
        Self { bytes, is_certain }
    }
}

/// Whether a variable or a setting is named like a secret.
pub fn is_secret_name(name: &str) -> bool {
    // QEMU's own settings of these names hold the id of a secret.
    let is_reference = pattern!(r"(?:password|key|cookie)-secret$").is_match(name);
    let words = pattern!(
        r"(?i-u)secret|passw(?:or)?d|passphrase|credential|cookie|(?:token|key)(?:$|[_.0-9-])|"
        r"(?:^|[_.-])(?:pass|pwd?|psk|pat|auth|sig|signature)(?:$|[_.0-9-])"
    );
    !is_reference && words.is_match(name)
}

/// The secrets in free text, such as a shell command or a build's output.
pub fn in_text(text: &str) -> Vec<Span> {
    let options = pattern!(
        r#"(?:^|[\s'"=])--?(append|prom-env|object|fw_cfg|smbios|semihosting-config)['",]*[ \t]+"#
        r#"(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|"#
        // Without quotes, a value lasts to the next option, or to the colon of QEMU's complaint.
        r"((?:[^\s:]|:\S|[ \t]+[^\s-])+))"
    );
    let arguments = options.captures_iter(text).flat_map(|found| {
        let value = value_of(&found);
        shifted(in_argument(&found[1], value.as_str()), value.start())
    });
    arguments.chain(labelled(text)).collect()
}

/// The secrets in the value of one of QEMU's options, which is named without its dash.
pub fn in_argument(option: &str, text: &str) -> Vec<Span> {
    let mut spans = labelled(text);
    if ["append", "prom-env"].contains(&option) {
        spans.extend(in_kernel_arguments(text));
        return spans;
    }
    let settings = settings(text);
    let is_secret_type = |(key, value): &(&str, Match)| {
        ["", "qom-type"].contains(key) && value.as_str().starts_with("secret")
    };
    let is_secret = option == "object" && settings.iter().any(is_secret_type);
    for (key, value) in settings {
        // A first word with no key is a type or a name. A later one is the rest of a value whose
        // comma was not doubled.
        let is_public = is_listed(PUBLIC_SETTINGS, key) || value.start() == 0;
        if is_secret_name(key) {
            spans.push(Span::new(value.range(), true));
        } else if ["append", "bootargs"].contains(&key) {
            spans.extend(shifted(in_kernel_arguments(value.as_str()), value.start()));
        } else if !is_public && (is_secret || DATA_OPTIONS.contains(&option)) {
            spans.push(Span::new(value.range(), is_secret || option == "fw_cfg"));
        }
    }
    spans
}

/// The secrets in one argument of a launcher, and any value that it assigns, as in `make A=b`.
pub fn in_launcher_word(word: &str) -> Vec<Span> {
    let assigned = pattern!(r"^[\w.-]+=").find(word);
    let assigned = assigned.map(|key| Span::new(key.end()..word.len(), false));
    in_text(word).into_iter().chain(assigned).collect()
}

/// Values whose key is named like a secret, and the credentials of a URL or of an HTTP header.
fn labelled(text: &str) -> Vec<Span> {
    let mut spans = Vec::from_iter(in_urls(text));
    let value = pattern!(r#"^()(?:"([^"\n]*)"|'([^'\n]*)'|((?:,,|[^\s,'"`])+))"#);
    let keys = pattern!(r"[\w.-]+=|(?:^|\s)--[\w-]+ +|\bBearer +").find_iter(text);
    for key in keys.filter(|key| {
        key.as_str().starts_with("Bearer ") || is_secret_name(key.as_str().trim_matches([' ', '=']))
    }) {
        let found = value.captures(&text[key.end()..]);
        let span = found.map(|found| Span::new(value_of(&found).range(), true));
        spans.extend(shifted(span, key.end()));
    }
    let members = json_members(text).filter(|(key, _)| is_secret_name(key));
    spans.extend(members.map(|(_, value)| Span::new(value.range(), true)));
    spans
}

/// The password of each URL, or its user if it has none, since a token may stand there.
pub fn in_urls(text: &str) -> impl Iterator<Item = Span> {
    let urls = pattern!(r#"(://)(?:[^\s/:@%]*[:%])?([^\s/"']+)@"#).captures_iter(text);
    urls.map(|found| Span::new(value_of(&found).range(), true))
}

/// Each value and each lone word of a kernel's command line, but for the common ones.
fn in_kernel_arguments(text: &str) -> Vec<Span> {
    // A word that ends in `=` may be Base64, so a key needs a value after it.
    let words = pattern!(r#"(?:([\w.-]+)=)?(?:"([^"]*)"|([^\s=]\S*))"#).captures_iter(text);
    let private = words.filter_map(|found| {
        let (key, value) = (found.get(1), value_of(&found));
        let is_public = is_listed(PUBLIC_PARAMETERS, key.unwrap_or(value).as_str());
        let is_certain = key.is_some_and(|key| is_secret_name(key.as_str()));
        (!is_public).then(|| Span::new(value.range(), is_certain))
    });
    private.collect()
}

/// The keys and values of `a=1,b=2` or of JSON. QEMU's parser is no help, as the text may be invalid.
fn settings(text: &str) -> Vec<(&str, Match<'_>)> {
    if text.trim_start().starts_with('{') {
        return json_members(text).collect();
    }
    let parts = pattern!(r"(?:([\w.-]+)=)?((?:[^,]|,,)+)").captures_iter(text);
    parts.map(|found| (found.get(1).map_or("", |key| key.as_str()), value_of(&found))).collect()
}

/// The members whose value is a string. QEMU takes single quotes too, and a shell may escape quotes.
fn json_members(text: &str) -> impl Iterator<Item = (&str, Match<'_>)> {
    let members = pattern!(
        r#"["']([\w.-]+)\\?["']\s*:\s*(?:"((?:[^"\\]|\\.)*)|\\"([^"]*)\\"|'((?:[^'\\]|\\.)*))"#
    );
    let members = members.captures_iter(text);
    members.filter_map(|found| Some((found.get(1)?.as_str(), value_of(&found))))
}

/// The patterns have a key as their first group, and then a group for each way to quote the value.
fn value_of<'a>(found: &Captures<'a>) -> Match<'a> {
    found.iter().skip(2).flatten().next().expect("one alternative has matched")
}

fn shifted(spans: impl IntoIterator<Item = Span>, by: usize) -> impl Iterator<Item = Span> {
    spans.into_iter().map(move |it| Span { bytes: it.bytes.start + by..it.bytes.end + by, ..it })
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
