//! One socket connection between the plugin and the harness, which carries whole messages.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use crate::plan::Channel;
use crate::wire::Wire;

/// Each message is its length in four bytes, followed by that many bytes.
pub struct Connection(BufReader<UnixStream>);

impl Connection {
    /// Makes the plugin's end of a channel.
    pub fn connect(socket: &Path, channel: Channel) -> io::Result<Self> {
        let connection = Self(BufReader::new(UnixStream::connect(socket)?));
        connection.send(&channel).map(|()| connection)
    }

    /// Makes the harness's end of a channel, from a stream that its socket has accepted.
    pub fn accept(stream: UnixStream) -> io::Result<(Channel, Self)> {
        stream.set_nonblocking(false)?;
        let mut connection = Self(BufReader::new(stream));
        Ok((connection.receive()?, connection))
    }

    /// Sends the message in one write, so that the other side never waits for half of it.
    pub fn send(&self, message: &impl Wire) -> io::Result<()> {
        let body = message.to_bytes();
        self.0.get_ref().write_all(&[&(body.len() as u32).to_le_bytes(), &body[..]].concat())
    }

    pub fn receive<T: Wire>(&mut self) -> io::Result<T> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_le_bytes(length) as usize];
        self.0.read_exact(&mut body)?;
        T::from_bytes(&body).map_err(io::Error::other)
    }

    /// Sends a request and waits for its reply.
    pub fn call<T: Wire>(&mut self, request: &impl Wire) -> io::Result<T> {
        self.send(request)?;
        self.receive()
    }

    /// Waits up to `time`, which may be zero, until [`Self::receive`] would not block. That is so
    /// once a message has arrived, or the other side has hung up.
    pub fn is_ready_within(&mut self, time: Duration) -> bool {
        let stream = self.0.get_ref();
        // A socket's timeout cannot be zero. If the socket cannot be set up, `receive` will fail.
        if time.is_zero() {
            let _ = stream.set_nonblocking(true);
        } else {
            let _ = stream.set_read_timeout(Some(time));
        }
        let is_silent = self.0.fill_buf().is_err_and(|error| {
            matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
        });
        if time.is_zero() {
            let _ = self.0.get_ref().set_nonblocking(false);
        }
        !is_silent
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::{Answer, Bus, SyncPoint};

    #[test]
    fn messages_arrive_whole_and_in_order_until_one_side_hangs_up() {
        let (near, far) = UnixStream::pair().unwrap();
        let sender = Connection(BufReader::new(near));
        sender.send(&Channel::SyncPoints).unwrap();
        let (channel, mut receiver) = Connection::accept(far).unwrap();
        assert_eq!(channel, Channel::SyncPoints);
        assert!(!receiver.is_ready_within(Duration::ZERO));
        assert!(!receiver.is_ready_within(Duration::from_millis(1)));

        let point = SyncPoint::NewDevice { bus: Bus::Ports, address: u64::MAX };
        let answer = Answer::Memory(vec![0..=0, 5..=u64::MAX]);
        sender.send(&point).and_then(|()| sender.send(&answer)).unwrap();
        drop(sender);
        assert!(receiver.is_ready_within(Duration::ZERO));
        assert_eq!(receiver.receive::<SyncPoint>().unwrap(), point);
        assert_eq!(receiver.receive::<Answer>().unwrap(), answer);
        assert!(receiver.is_ready_within(Duration::ZERO) && receiver.receive::<Answer>().is_err());
    }
}
