//! The value of a QEMU option that is a list of settings: `a=1,b.c=2`, or the same in JSON.

use regex::{Match, regex};
use serde_json::{Value, json};

/// The key that an option's first setting may leave out: `-device e1000` is `-device driver=e1000`.
fn implied_key(option: &str) -> Option<&'static str> {
    Some(match option {
        "accel" => "accel",
        "chardev" => "backend",
        "device" => "driver",
        "icount" => "shift",
        "machine" | "net" | "netdev" | "nic" => "type",
        "mon" => "chardev",
        "object" => "qom-type",
        "smp" => "cpus",
        _ => return None,
    })
}

/// Settings that can be changed and written back in the notation in which they came.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    /// A nested setting has its dotted path as its key. A lone word is a key with `Value::Null`.
    pub(super) pairs: Vec<(String, Value)>,
    is_json: bool,
    /// Whether the first setting was written without its key.
    omits_first_key: bool,
}

impl Settings {
    pub(super) fn parse(option: &str, text: &str) -> Self {
        // QEMU's JSON may have single quotes.
        let json = text.parse::<Value>().or_else(|_| text.replace('\'', "\"").parse());
        if let Ok(object @ Value::Object(_)) = json {
            return Self { pairs: flatten("", object), is_json: true, omits_first_key: false };
        }
        let mut settings = Self::default();
        for (key, value) in split_settings(text) {
            let value = value.as_str().replace(",,", ",");
            let pair = match (key, implied_key(option)) {
                ("", Some(implied)) if settings.pairs.is_empty() => {
                    settings.omits_first_key = true;
                    (implied.into(), value.into())
                }
                ("", _) => (value, Value::Null),
                _ => (key.into(), value.into()),
            };
            settings.pairs.push(pair);
        }
        settings
    }

    /// Joins several uses of an option, as QEMU does for `-icount`, `-rtc` and `-smp`.
    pub fn merged(uses: impl Iterator<Item = Self>) -> Self {
        Self { pairs: uses.flat_map(|it| it.pairs).collect(), ..Self::default() }
    }

    /// The last value of a key, which is the value that QEMU takes.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs.iter().rfind(|pair| pair.0 == key)?.1.as_str()
    }

    /// The last value of a switch, in any spelling: `sleep=off`, `sleep=no` and `nosleep` are equal.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.pairs.iter().rev().find_map(|(key, value)| match value {
            Value::Null if key.strip_prefix("no") == Some(name) => Some(false),
            _ if key != name => None,
            Value::String(text) => Some(["on", "yes", "true", "y"].contains(&text.as_str())),
            value => Some(value.as_bool().unwrap_or(true)),
        })
    }

    /// Replaces a key's value in place, or else adds the setting at the end.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match self.pairs.iter_mut().rfind(|pair| pair.0 == key) {
            Some(pair) => pair.1 = value.into(),
            None => self.pairs.push((key.into(), value.into())),
        }
    }

    /// Removes every use of a key, which must not be the key that the option implies.
    pub fn remove(&mut self, key: &str) {
        self.pairs.retain(|pair| pair.0 != key);
    }

    /// The settings as the value of an option.
    pub fn text(&self) -> String {
        if self.is_json {
            let mut root = json!({});
            for (key, value) in &self.pairs {
                *key.split('.').fold(&mut root, |object, name| &mut object[name]) = value.clone();
            }
            return root.to_string();
        }
        let parts = self.pairs.iter().enumerate().map(|(index, (key, value))| match value {
            Value::Null => key.clone(),
            _ if index == 0 && self.omits_first_key => plain_text(value).into(),
            _ => format!("{key}={}", plain_text(value)),
        });
        Vec::from_iter(parts.map(|part| part.replace(',', ",,"))).join(",")
    }
}

/// A value as it is written outside JSON.
pub(super) fn plain_text(value: &Value) -> &str {
    match value {
        Value::Bool(true) => "on",
        value => value.as_str().unwrap_or("off"),
    }
}

/// Splits an option's value into keys and the positions of their values. A lone word has an empty key.
/// The text need not be valid, and an escaped comma (`,,`) is not unescaped.
pub fn split_settings(text: &str) -> Vec<(&str, Match<'_>)> {
    if text.trim_start().starts_with('{') {
        return json_members(text).collect();
    }
    let parts = regex!(r"(?:([\w.-]+)=)?((?:[^,]|,,)+)").captures_iter(text);
    parts.filter_map(|it| Some((it.get(1).map_or("", |key| key.as_str()), it.get(2)?))).collect()
}

/// The members of any JSON in the text whose value is a string, with single, double or escaped quotes.
pub fn json_members(text: &str) -> impl Iterator<Item = (&str, Match<'_>)> {
    let members = regex!(
        r#"["']([\w.-]+)\\?["']\s*:\s*(?:"((?:[^"\\]|\\.)*)|\\"([^"]*)\\"|'((?:[^'\\]|\\.)*))"#
    );
    let members = members.captures_iter(text);
    members.filter_map(|it| Some((it.get(1)?.as_str(), it.iter().skip(2).flatten().next()?)))
}

fn flatten(key: &str, value: Value) -> Vec<(String, Value)> {
    let Value::Object(object) = value else { return vec![(key.into(), value)] };
    let path = |name: String| if key.is_empty() { name } else { format!("{key}.{name}") };
    object.into_iter().flat_map(|(name, value)| flatten(&path(name), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_notation_is_read_changed_and_written_back() {
        let json = r#"{"driver":"d","file":{"name":"a,b"},"on":true}"#;
        for (before, after) in [
            ("d,file.name=a,,b,x=1,empty=,lone", "d,file.name=a,,b,empty=,lone,on=on"),
            ("on=off,driver=d,file.name=a,,b", "on=on,driver=d,file.name=a,,b"),
            (r#"{"driver":"d","file":{"name":"a,b"},"x":true}"#, json),
            ("{'driver':'d','file':{'name':'a,b'}}", json),
        ] {
            let mut settings = Settings::parse("device", before);
            assert_eq!(["driver", "file.name"].map(|it| settings.get(it)), ["d", "a,b"].map(Some));
            settings.remove("x");
            settings.set("on", true);
            assert_eq!(settings.text(), after);
        }
    }

    #[test]
    fn the_last_use_of_a_merged_option_wins() {
        let uses = ["shift=1,sleep=on", "3,nosleep"].map(|text| Settings::parse("icount", text));
        let merged = Settings::merged(uses.into_iter());
        assert_eq!((merged.get("shift"), merged.switch("sleep")), (Some("3"), Some(false)));
    }
}
