//! Loopback ports that stay free until, and between, their uses.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::{fmt, io};

use tokio::net::TcpSocket;

use super::Result;
use super::error::trying_to;

/// Below the ranges from which Linux and macOS number outgoing connections.
const PORTS: Range<u16> = 20_000..30_000;
const ATTEMPTS: usize = 1000;

/// A TCP port on 127.0.0.1 that no other sandbox will pick while this lives.
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number serves as a lock between processes.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let attempt = || Self::at((Ipv4Addr::LOCALHOST, fastrand::u16(PORTS)).into());
        let found = (1..ATTEMPTS).find_map(|_| attempt().ok());
        found.map_or_else(attempt, Ok).map_err(trying_to("find a free port on 127.0.0.1"))
    }

    fn at(address: SocketAddr) -> io::Result<Self> {
        let lock = UdpSocket::bind(address)?;
        let trial = TcpSocket::new_v4()?;
        trial.set_reuseaddr(true)?;
        trial.bind(address)?;
        Ok(Self { address, _lock: lock })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// `127.0.0.1:PORT`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.address.fmt(f)
    }
}
