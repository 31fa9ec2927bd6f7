//! Free TCP ports on loopback.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::sync::{Mutex, PoisonError};

static RESERVED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

/// Ports that were free when they were reserved. This process gives them to nobody else until this is dropped.
#[derive(Debug)]
pub struct Ports(Vec<u16>);

/// Reserves `count` distinct free ports.
pub fn reserve(count: usize) -> io::Result<Ports> {
    let mut ports = Ports(Vec::with_capacity(count));
    // Each listener stays open to the end, so the kernel cannot offer one port twice.
    let mut listeners = Vec::new();
    while ports.len() < count {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        if RESERVED.lock().unwrap_or_else(PoisonError::into_inner).insert(port) {
            ports.0.push(port);
        }
        listeners.push(listener);
    }
    Ok(ports)
}

impl std::ops::Deref for Ports {
    type Target = [u16];

    fn deref(&self) -> &[u16] {
        &self.0
    }
}

impl Drop for Ports {
    fn drop(&mut self) {
        RESERVED.lock().unwrap_or_else(PoisonError::into_inner).retain(|port| !self.0.contains(port));
    }
}

/// Whether something listens on this address.
pub fn is_taken(address: impl Into<IpAddr>, port: u16) -> bool {
    TcpListener::bind((address.into(), port)).is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
}
