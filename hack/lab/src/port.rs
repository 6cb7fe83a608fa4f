//! Loopback ports that no other thread or lab process will pick.
//!
//! Binding port 0 and letting go is a race: the kernel may give that port to an outgoing
//! connection before the server starts. So ports come from below the ephemeral range, in blocks
//! that a process holds by a file lock for as long as it lives.

use std::fs::File;
use std::net::TcpStream;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

const PORTS: Range<u16> = 20_000..32_000;
const BLOCK: u16 = 50;

struct Claims {
    unused: Range<u16>,
    locks: Vec<File>,
}

static CLAIMS: Mutex<Claims> = Mutex::new(Claims { unused: 0..0, locks: Vec::new() });

pub fn free_port() -> u16 {
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        if let Some(port) = claims.unused.find(|&port| is_unbound(port)) {
            return port;
        }
        let block = PORTS.step_by(BLOCK.into()).find_map(|first| Some((first, lock(first)?)));
        let (first, lock) = block.expect("every block of ports is taken");
        claims.unused = first..first + BLOCK;
        claims.locks.push(lock);
    }
}

/// Binding it to find out would race: a child being spawned meanwhile briefly holds the socket too.
fn is_unbound(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_err()
}

fn lock(first: u16) -> Option<File> {
    let path = std::env::temp_dir().join(format!("clusterwarden-ports-{first}.lock"));
    // Another user's file can still be locked through a read-only handle.
    let file = File::open(&path).or_else(|_| File::create(&path)).ok()?;
    file.try_lock().ok()?;
    Some(file)
}

/// The `host:port` of a loopback port.
pub(crate) fn loopback(port: u16) -> String {
    format!("127.0.0.1:{port}")
}
