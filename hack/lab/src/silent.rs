//! A cluster that hangs.

use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use crate::listener::Listener;
use crate::port::loopback;

/// Accepts connections and never answers, until it is dropped.
pub struct Silent {
    listener: Listener,
    held: Arc<Mutex<Vec<TcpStream>>>,
}

impl Silent {
    pub fn start() -> Self {
        let held = Arc::<Mutex<Vec<_>>>::default();
        let holder = Arc::clone(&held);
        let hold = move |connection| holder.lock().expect("no holder panics").push(connection);
        Self { listener: Listener::start(hold), held }
    }

    /// How many it has accepted.
    pub fn connections(&self) -> usize {
        self.held.lock().expect("no holder panics").len()
    }

    pub fn url(&self) -> String {
        format!("https://{}", loopback(self.listener.port()))
    }
}
