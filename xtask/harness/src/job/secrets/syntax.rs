//! Finds the parts of a text or of a QEMU argument that are secret, or may be, by their syntax.

use std::ops::Range;

use regex::{Captures, Match, regex};

use qperf_analyzer::internal::qemu_options::{json_members, split_settings};

/// The options of QEMU that hand data to the guest.
const DATA_OPTIONS: [&str; 4] = ["fw_cfg", "smbios", "semihosting-config", "set"];
/// The settings of those options, and of `-object secret`, that hold no data.
const PUBLIC_SETTINGS: &str =
    "qom-type id keyid format name file path gen_id type enable target chardev userspace";
/// Common parameters of a kernel, which say how it boots and hold nothing private.
const PUBLIC_PARAMETERS: &str = "console earlycon earlyprintk root rootfstype rootwait ro rw init \
                                 rdinit panic quiet debug loglevel nokaslr mitigations mem maxcpus --";

/// A part of a text that is not to be stored.
#[derive(Clone, Debug)]
pub struct Sensitive {
    pub bytes: Range<usize>,
    /// Whether the syntax says that the part is a secret, and not only that it could be.
    pub is_certain: bool,
}

impl Sensitive {
    pub fn new(bytes: Range<usize>, is_certain: bool) -> Self {
        Self { bytes, is_certain }
    }

    fn shifted(self, by: usize) -> Self {
        Self { bytes: self.bytes.start + by..self.bytes.end + by, ..self }
    }
}

/// Whether a variable or a setting is named like a secret.
pub fn is_secret_name(name: &str) -> bool {
    // A setting such as `key-secret` holds only the id of one of QEMU's secret objects.
    let is_reference = regex!(r"(?:password|key|cookie)-secret$").is_match(name);
    let words = regex!(
        r"(?ix-u) secret | passw(?:or)?d | passphrase | credential | cookie | (?:token|key)(?:$|[_.0-9-])
        | (?:^|[_.-]) (?:pass|pwd?|psk|pat|auth|sig|signature) (?:$|[_.0-9-])"
    );
    !is_reference && words.is_match(name)
}

/// The secrets in free text, such as a shell command or a build's output.
pub fn in_text(text: &str) -> Vec<Sensitive> {
    let options = regex!(
        r#"(?x) (?:^|[\s'"=]) --?(append|prom-env|object|fw_cfg|smbios|semihosting-config) ['",]* [\ \t]+
        (?: "((?:[^"\\]|\\.)*)" | '([^']*)'
        # Without quotes, a value lasts to the next option, or to the colon of QEMU's complaint.
        | ((?: [^\s:] | :\S | [\ \t]+[^\s-] )+) )"#
    );
    let arguments = options.captures_iter(text).flat_map(|found| {
        let value = value_of(&found);
        in_argument(&found[1], value.as_str()).into_iter().map(move |it| it.shifted(value.start()))
    });
    arguments.chain(labelled(text)).collect()
}

/// The secrets in the value of one of QEMU's options, which is named without its dash.
pub fn in_argument(option: &str, text: &str) -> Vec<Sensitive> {
    let mut parts = labelled(text);
    if ["append", "prom-env"].contains(&option) {
        parts.extend(in_kernel_arguments(text));
        return parts;
    }
    let settings = split_settings(text);
    let is_secret_type = |(key, value): &(&str, Match)| {
        ["", "qom-type"].contains(key) && value.as_str().starts_with("secret")
    };
    let is_secret = option == "object" && settings.iter().any(is_secret_type);
    for (key, value) in settings {
        // A first word with no key is a type or a name. A later such word is the rest of a value
        // whose comma was not doubled.
        let is_public = is_listed(PUBLIC_SETTINGS, key) || value.start() == 0;
        if is_secret_name(key) {
            parts.push(Sensitive::new(value.range(), true));
        } else if ["append", "bootargs"].contains(&key) {
            let inner = in_kernel_arguments(value.as_str());
            parts.extend(inner.into_iter().map(|it| it.shifted(value.start())));
        } else if !is_public && (is_secret || DATA_OPTIONS.contains(&option)) {
            parts.push(Sensitive::new(value.range(), is_secret || option == "fw_cfg"));
        }
    }
    parts
}

/// Finds the secrets in one argument of a *launcher*, a command such as `make run` that starts QEMU.
/// Any value that the argument assigns, as in `make A=b`, counts as a possible secret.
pub fn in_launcher_word(word: &str) -> Vec<Sensitive> {
    let assigned = regex!(r"^[\w.-]+=").find(word);
    let assigned = assigned.map(|key| Sensitive::new(key.end()..word.len(), false));
    in_text(word).into_iter().chain(assigned).collect()
}

/// Values whose key is named like a secret, and the credentials of a URL or of an HTTP header.
fn labelled(text: &str) -> Vec<Sensitive> {
    let mut parts = Vec::from_iter(in_urls(text));
    let value = regex!(r#"^()(?:"([^"\n]*)"|'([^'\n]*)'|((?:,,|[^\s,'"`])+))"#);
    for key in regex!(r"[\w.-]+=|(?:^|\s)--[\w-]+ +|\bBearer +").find_iter(text) {
        let is_secret = key.as_str().starts_with("Bearer ")
            || is_secret_name(key.as_str().trim_matches([' ', '=']));
        if is_secret && let Some(found) = value.captures(&text[key.end()..]) {
            parts.push(Sensitive::new(value_of(&found).range(), true).shifted(key.end()));
        }
    }
    let members = json_members(text).filter(|(key, _)| is_secret_name(key));
    parts.extend(members.map(|(_, value)| Sensitive::new(value.range(), true)));
    parts
}

/// The password of each URL, or its user if it has none, since a token may stand there.
pub fn in_urls(text: &str) -> impl Iterator<Item = Sensitive> {
    let urls = regex!(r#"(://)(?:[^\s/:@%]*[:%])?([^\s/"']+)@"#).captures_iter(text);
    urls.map(|found| Sensitive::new(value_of(&found).range(), true))
}

/// Each value and each lone word of a kernel's command line, except the common parameters.
fn in_kernel_arguments(text: &str) -> Vec<Sensitive> {
    // A word that ends in `=` may be Base64, so a key needs a value after it.
    let words = regex!(r#"(?:([\w.-]+)=)?(?:"([^"]*)"|([^\s=]\S*))"#).captures_iter(text);
    let private = words.filter_map(|found| {
        let (key, value) = (found.get(1), value_of(&found));
        let is_public = is_listed(PUBLIC_PARAMETERS, key.unwrap_or(value).as_str());
        let is_certain = key.is_some_and(|key| is_secret_name(key.as_str()));
        (!is_public).then(|| Sensitive::new(value.range(), is_certain))
    });
    private.collect()
}

/// The value in a match. Each pattern has the key as group 1, and a later group for each way of quoting.
fn value_of<'a>(found: &Captures<'a>) -> Match<'a> {
    found.iter().skip(2).flatten().next().expect("one alternative has matched")
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
