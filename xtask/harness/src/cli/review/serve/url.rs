//! The little that the server needs to know about URLs.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Whether a Host header names this machine. Any port will do, since an SSH tunnel may use another.
pub fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub fn parameter<'a>(query: &'a str, key: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == key).map(|(_, value)| value)
}

pub fn encode(segment: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(segment, RESERVED).to_string()
}

pub fn decode(segment: &str) -> Cow<'_, str> {
    percent_decode_str(segment).decode_utf8_lossy()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machines_names_are_loopback() {
        assert!(
            ["localhost", "LOCALHOST:80", "127.0.0.1:9000", "[::1]:1"].into_iter().all(is_loopback)
        );
        assert!(
            !["", "localhost.example", "127.0.0.1.example:80", "localhost:x"]
                .into_iter()
                .any(is_loopback)
        );
    }

    #[test]
    fn a_name_survives_encoding_and_a_broken_escape_stays_as_it_is() {
        assert_eq!(decode(&encode("a b+größe/50%")), "a b+größe/50%");
        assert_eq!(parameter("base=1&new=a+%zz%aö%", "new").unwrap(), "a %zz%aö%");
    }
}
