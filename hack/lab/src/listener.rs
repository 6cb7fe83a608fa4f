//! An accept loop that ends with its owner, and what servers on it share.

use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::free_port;
use crate::port::loopback;

pub struct Listener {
    port: u16,
    closed: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(on_connection: impl FnMut(TcpStream) + Send + 'static) -> Self {
        let port = free_port();
        let socket = TcpListener::bind(loopback(port)).expect("listen on a free port");
        let closed = Arc::new(AtomicBool::new(false));
        let listener = Self { port, closed: Arc::clone(&closed) };
        thread::spawn(move || {
            socket
                .incoming()
                .take_while(|_| !closed.load(SeqCst))
                .flatten()
                .for_each(on_connection);
        });
        listener
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        // Only a connection wakes a blocked accept.
        let _ = TcpStream::connect(loopback(self.port));
    }
}

/// The request line and the headers of an HTTP request.
pub fn read_head(from: &mut impl BufRead) -> Vec<String> {
    from.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// Copies both ways until both sides have ended. `from_client` may hold bytes already read.
pub fn splice(
    client: &TcpStream,
    from_client: impl Read + Send,
    server: &TcpStream,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| pump(from_client, server));
        pump(server, client);
    });
    Ok(())
}

/// Copies until `from` ends, then passes the end on.
fn pump(mut from: impl Read, mut to: &TcpStream) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Write);
}
