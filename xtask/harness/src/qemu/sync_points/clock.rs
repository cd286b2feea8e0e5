//! Reads the guest's clock. QEMU shows that clock neither to a plugin nor to a monitor, but a network
//! filter stamps each packet with it. So the harness sends a packet through such a filter, on a
//! network that the guest cannot see, and reads the stamp from the filter's pcap file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use serde_json::json;

use crate::error::Error;
use crate::qemu::monitor::Monitor;
use crate::qemu::{CommandLine, Scratch};

/// A packet of one byte, after its length.
const PACKET: [u8; 5] = [0, 0, 0, 1, 0];
/// In a pcap file, a packet follows its seconds, its microseconds and two lengths.
const RECORD_BYTES: usize = 17;

/// The socket for packets, to which QEMU connects as it starts.
pub struct ClockSocket {
    listener: UnixListener,
    dump: PathBuf,
}

impl ClockSocket {
    pub fn attach(command: &mut CommandLine, scratch: &Scratch) -> Result<Self, Error> {
        command.add(&["-chardev", &scratch.chardev("clock")]);
        Ok(Self { listener: scratch.listen("clock")?, dump: scratch.path().join("clock.pcap") })
    }

    pub fn connect(self, qemu: &mut Monitor) -> Option<GuestClock> {
        // A filter sees only the packets that have somewhere to go, so there are two connected ports.
        let (near, far) = ("qperf-clock-near", "qperf-clock-far");
        let ports = [
            json!({"type": "hubport", "id": far, "hubid": 9997}),
            json!({"type": "hubport", "id": near, "hubid": 9998, "netdev": far}),
        ];
        let filters = [
            json!({"qom-type": "filter-redirector", "id": "qperf-clock-in", "netdev": near, "queue": "tx", "indev": "qperf-clock"}),
            json!({"qom-type": "filter-dump", "id": "qperf-clock-out", "netdev": near, "queue": "tx", "file": self.dump}),
        ];
        for port in ports {
            qemu.call("netdev_add", port).ok()?;
        }
        for filter in filters {
            qemu.call("object-add", filter).ok()?;
        }
        let (packets, mut dump) = (self.listener.accept().ok()?.0, File::open(&self.dump).ok()?);
        io::copy(&mut dump, &mut io::sink()).ok()?;
        Some(GuestClock { packets, dump, first_second: None })
    }
}

pub struct GuestClock {
    packets: UnixStream,
    dump: File,
    /// The stamps are Unix times. This is the second in which the guest's clock started.
    first_second: Option<u64>,
}

impl GuestClock {
    /// Gives the clock in microseconds. The first reading must come in the guest's first second.
    /// `catch_up` must return once QEMU's main loop has done all that was waiting.
    pub fn read(&mut self, catch_up: impl FnOnce()) -> Option<u64> {
        self.packets.write_all(&PACKET).ok()?;
        catch_up();
        let mut records = Vec::new();
        self.dump.read_to_end(&mut records).ok()?;
        let &[s0, s1, s2, s3, m0, m1, m2, m3, ..] = records.last_chunk::<RECORD_BYTES>()?;
        let [seconds, micros] =
            [[s0, s1, s2, s3], [m0, m1, m2, m3]].map(|it| u64::from(u32::from_ne_bytes(it)));
        Some(seconds.checked_sub(*self.first_second.get_or_insert(seconds))? * 1_000_000 + micros)
    }
}
