//! A running `serve`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

pub struct Server {
    process: Child,
    pub address: String,
    /// The path that `serve` printed, without the last slash.
    pub root: String,
}

impl Server {
    pub fn start(mut serve: Command) -> Self {
        let mut process = serve.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let url = line.split("http://").nth(1).unwrap().trim_end_matches("/\n");
        let (address, root) = url.split_at(url.find('/').unwrap_or(url.len()));
        Self { process, address: address.into(), root: root.into() }
    }

    /// The status and the body, for a path beneath the printed address. The links of the list of
    /// runs come back as such paths.
    pub fn get(&self, host: &str, path: &str) -> (u16, String) {
        let (status, _, body) = self.request(host, &format!("{}{path}", self.root));
        (status, if path == "/" { body.replace("href=\"./", "href=\"/") } else { body })
    }

    /// The status, the headers and the body, for a path as it is.
    pub fn request(&self, host: &str, path: &str) -> (u16, String, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).unwrap();
        let response = String::from_utf8_lossy(&response);
        let (headers, body) = response.split_once("\r\n\r\n").unwrap();
        (response[9..12].parse().unwrap(), headers.into(), body.into())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
