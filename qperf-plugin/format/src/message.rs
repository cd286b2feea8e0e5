//! A message on a socket is its length in bytes, and then those. It goes out in one write.

use std::io::{self, Read, Write};

use crate::bytes::{Decoder, Encoder, Malformed};

pub fn send(mut stream: impl Write, fields: impl FnOnce(&mut Encoder)) -> io::Result<()> {
    let mut body = Encoder::default();
    fields(&mut body);
    stream.write_all(&[&(body.0.len() as u32).to_le_bytes(), &body.0[..]].concat())
}

pub fn receive<T>(
    mut stream: impl Read,
    fields: impl FnOnce(&mut Decoder) -> Result<T, Malformed>,
) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    stream.read_exact(&mut body)?;
    fields(&mut Decoder(&body)).map_err(|_| io::ErrorKind::InvalidData.into())
}
