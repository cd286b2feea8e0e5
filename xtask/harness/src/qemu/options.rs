//! The value of a QEMU option that is a list of settings: `a=1,b.c=2`, or the same in JSON.

use serde_json::{Map, Value, json};

/// Nested settings have their path as their key. A word with no value has `Value::Null`.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pairs: Vec<(String, Value)>,
    is_json: bool,
}

impl Settings {
    pub fn parse(text: &str) -> Self {
        if let Ok(object @ Value::Object(_)) = serde_json::from_str(text) {
            return Self { pairs: flatten("", object), is_json: true };
        }
        // An argument cannot hold a NUL, so that can stand in for an escaped comma.
        let text = text.replace(",,", "\0");
        let pairs = text.split(',').filter(|part| !part.is_empty()).map(|part| {
            let part = part.replace('\0', ",");
            part.split_once('=').map_or((part.clone(), Value::Null), |(k, v)| (k.into(), v.into()))
        });
        Self { pairs: pairs.collect(), is_json: false }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.pairs.iter().map(|(key, _)| key.as_str())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs.iter().rfind(|pair| pair.0 == key)?.1.as_str()
    }

    /// The value of the key that may be left out of the first setting, such as a device's `driver`.
    pub fn kind(&self, key: &str) -> Option<&str> {
        let first = self.pairs.first().filter(|pair| pair.1.is_null());
        self.get(key).or(first.map(|pair| pair.0.as_str()))
    }

    /// The last value of a switch, in any of QEMU's spellings.
    pub fn switch(&self, name: &str) -> Option<bool> {
        self.pairs.iter().rev().find_map(|(key, value)| match value {
            Value::Null if key.strip_prefix("no") == Some(name) => Some(false),
            _ if key != name => None,
            Value::String(text) => Some(["on", "yes", "true", "y"].contains(&text.as_str())),
            value => Some(value.as_bool().unwrap_or(true)),
        })
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.remove(key);
        self.pairs.push((key.into(), value.into()));
    }

    pub fn turn_on(&mut self, key: &str) {
        self.remove(key);
        self.pairs.push((key.into(), if self.is_json { true.into() } else { "on".into() }));
    }

    pub fn remove(&mut self, key: &str) {
        self.pairs.retain(|pair| pair.0 != key);
    }

    pub fn text(&self) -> String {
        if self.is_json {
            let mut root = json!({});
            for (key, value) in &self.pairs {
                *key.split('.').fold(&mut root, |object, name| &mut object[name]) = value.clone();
            }
            return root.to_string();
        }
        let parts = self.pairs.iter().map(|(key, value)| {
            value.as_str().map_or(key.clone(), |value| format!("{key}={value}")).replace(',', ",,")
        });
        Vec::from_iter(parts).join(",")
    }
}

fn flatten(key: &str, value: Value) -> Vec<(String, Value)> {
    let nested = |object: Map<_, _>| {
        let path = |name: String| if key.is_empty() { name } else { format!("{key}.{name}") };
        object.into_iter().flat_map(|(name, value)| flatten(&path(name), value)).collect()
    };
    match value {
        Value::Object(object) => nested(object),
        value => vec![(key.into(), value)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_notations_are_read_changed_and_written_back() {
        for (before, after) in [
            ("virtio,file.name=a,,b,x=1", "virtio,file.name=a,,b"),
            (r#"{"file":{"name":"a,b"},"x":true}"#, r#"{"file":{"name":"a,b"}}"#),
        ] {
            let mut settings = Settings::parse(before);
            assert_eq!(settings.get("file.name"), Some("a,b"));
            settings.remove("x");
            assert_eq!(settings.text(), after);
        }
    }
}
