//! A cluster that hangs.

use crate::listener::Listener;
use crate::port::loopback;

/// Accepts connections and never answers, until it is dropped.
pub struct Silent(Listener);

impl Silent {
    pub fn start() -> Self {
        let mut held = Vec::new();
        Self(Listener::start(move |connection| held.push(connection)))
    }

    pub fn url(&self) -> String {
        format!("https://{}", loopback(self.0.port()))
    }
}
