//! An accept loop that ends with its owner.

use std::net::{TcpListener, TcpStream};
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
