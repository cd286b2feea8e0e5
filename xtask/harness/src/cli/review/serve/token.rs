//! The token is a secret with which every URL of `serve` starts, since any user of the machine can reach
//! the port.
//!
//! The token is not a cookie, because a browser sends cookies to every port of a host.

use std::io::{self, Write};
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

pub struct Token(String);

impl Token {
    pub fn new() -> io::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(format!("/{:032x}", u128::from_ne_bytes(bytes))))
    }

    /// The path of the list of runs. All links are relative to it.
    pub fn root(&self) -> String {
        format!("{}/", self.0)
    }

    /// The rest of the URL, if it starts with the token. The comparison takes constant time, so
    /// that its duration does not tell how much of a guess was right.
    pub fn strip<'a>(&self, url: &'a str) -> Option<&'a str> {
        let (given, rest) = url.split_at_checked(self.0.len())?;
        let difference = given.bytes().zip(self.0.bytes()).fold(0, |sum, (a, b)| sum | a ^ b);
        (difference == 0).then_some(rest)
    }
}

/// Writes a page that only its owner can read, and that redirects to `address`. Other users can see a
/// browser's arguments, so the browser is given this file and not the secret address.
pub fn forwarding_page(address: &str, folder: &Path) -> io::Result<NamedTempFile> {
    let mut builder = Builder::new();
    builder.prefix("qperf-serve-").suffix(".html");
    // A browser in a sandbox often has a temporary folder of its own, and cannot read qperf's.
    let mut page = builder.tempfile_in(folder).or_else(|_| builder.tempfile())?;
    write!(
        page,
        "<!doctype html>\n<meta http-equiv=refresh content=\"0; url={address}\">\n\
         <title>qperf</title>\n<a href=\"{address}\">The runs</a>\n"
    )?;
    Ok(page)
}
