//! A network path to a server, which can lose connections without a word to either end.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use crate::listener::Listener;
use crate::port::loopback;

pub struct Relay {
    listener: Listener,
    accepted: Arc<AtomicUsize>,
    /// Connections numbered below this carry nothing any more.
    first_alive: Arc<AtomicUsize>,
}

impl Relay {
    /// `url` is `https://127.0.0.1:PORT`.
    pub fn to(url: &str) -> Self {
        let address = url.trim_start_matches("https://").to_owned();
        let accepted = Arc::new(AtomicUsize::new(0));
        let first_alive = Arc::new(AtomicUsize::new(0));
        let (counter, threshold) = (Arc::clone(&accepted), Arc::clone(&first_alive));
        let listener = Listener::start(move |client| {
            let number = counter.fetch_add(1, SeqCst);
            let Ok(server) = TcpStream::connect(&address) else { return };
            let ends = Arc::new([client, server]);
            for (from, to) in [(0, 1), (1, 0)] {
                let (ends, threshold) = (Arc::clone(&ends), Arc::clone(&threshold));
                thread::spawn(move || {
                    pump(&ends[from], &ends[to], || number >= threshold.load(SeqCst));
                });
            }
        });
        Self { listener, accepted, first_alive }
    }

    pub fn url(&self) -> String {
        format!("https://{}", loopback(self.listener.port()))
    }

    /// The open connections go silent and new ones work, as after a lost NAT entry.
    pub fn lose_open_connections(&self) {
        self.first_alive.store(self.accepted.load(SeqCst), SeqCst);
    }

    /// New connections are silent too, until [`Self::lose_open_connections`].
    pub fn hang(&self) {
        self.first_alive.store(usize::MAX, SeqCst);
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, is_alive: impl Fn() -> bool) {
    let _ = to.set_nodelay(true);
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if is_alive() && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if is_alive() {
        let _ = to.shutdown(Shutdown::Write);
    }
}
