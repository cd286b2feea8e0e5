//! The little that the server needs to know about URLs.

/// With any port, since an SSH tunnel may use another.
pub fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Still encoded.
pub fn parameter<'a>(query: &'a str, key: &str) -> Option<&'a str> {
    query.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

pub fn encode(text: &str) -> String {
    let encoded = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encoded).collect()
}

/// Forms write a space as `+`.
pub fn decode(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2);
        match escape.and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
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
        assert_eq!(decode("a+%zz%aö%"), "a %zz%aö%");
    }
}
