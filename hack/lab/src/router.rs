//! The webhook's Service, without a cluster network.
//!
//! The API server is told that this is its HTTPS proxy. It then asks here for the Service's name,
//! so the shipped webhook configurations work unchanged.

use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use crate::SERVICE_HOST;
use crate::endpoint::Endpoint;
use crate::listener::{Listener, read_head, splice};
use crate::port::loopback;

const PROBE_INTERVAL: Duration = Duration::from_millis(50);

/// Spreads new connections over the ready replicas. As with a Service, an open connection stays
/// with its replica, and nothing is retried.
pub struct Router {
    listener: Listener,
    replicas: Arc<Replicas>,
}

/// A place in the rotation, given up on drop.
pub struct Replica {
    webhook_port: u16,
    ready: AtomicBool,
}

#[derive(Default)]
struct Replicas {
    all: Mutex<Vec<Weak<Replica>>>,
    turn: AtomicUsize,
    /// The port that each connection so far went to.
    routed: Mutex<Vec<u16>>,
}

impl Router {
    pub fn start() -> Self {
        let replicas = Arc::new(Replicas::default());
        let shared = Arc::clone(&replicas);
        let listener = Listener::start(move |client| {
            let replicas = Arc::clone(&shared);
            thread::spawn(move || tunnel(&client, &replicas));
        });
        Self { listener, replicas }
    }

    pub fn url(&self) -> String {
        format!("http://{}", loopback(self.listener.port()))
    }

    /// How many connections have ever been sent to a replica.
    pub fn connections_to(&self, webhook_port: u16) -> usize {
        let routed = self.replicas.routed.lock().expect("no holder panics");
        routed.iter().filter(|&&port| port == webhook_port).count()
    }

    /// Routes to `webhook_port` whenever `/readyz` on `health_port` answers 200.
    pub fn register(&self, webhook_port: u16, health_port: u16) -> Arc<Replica> {
        let replica = Arc::new(Replica { webhook_port, ready: AtomicBool::new(false) });
        let watched = Arc::downgrade(&replica);
        self.replicas.all.lock().expect("no holder panics").push(watched.clone());
        thread::spawn(move || {
            let health = Endpoint::plain(health_port);
            loop {
                let ready = health.probe("/readyz");
                match watched.upgrade() {
                    Some(replica) => replica.ready.store(ready, SeqCst),
                    None => return,
                }
                thread::sleep(PROBE_INTERVAL);
            }
        });
        replica
    }
}

impl Replica {
    pub fn is_routed(&self) -> bool {
        self.ready.load(SeqCst)
    }
}

impl Replicas {
    fn next_port(&self) -> Option<u16> {
        let all = self.all.lock().expect("no holder panics");
        let ready: Vec<_> =
            all.iter().filter_map(Weak::upgrade).filter(|it| it.is_routed()).collect();
        let index = self.turn.fetch_add(1, SeqCst).checked_rem(ready.len())?;
        let port = ready[index].webhook_port;
        self.routed.lock().expect("no holder panics").push(port);
        Some(port)
    }
}

fn tunnel(mut client: &TcpStream, replicas: &Replicas) -> io::Result<()> {
    let mut from_client = BufReader::new(client);
    let head = read_head(&mut from_client);
    if head.first() != Some(&format!("CONNECT {SERVICE_HOST}:443 HTTP/1.1")) {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n");
    }
    let Some(Ok(replica)) = replicas.next_port().map(|port| TcpStream::connect(loopback(port)))
    else {
        return client.write_all(b"HTTP/1.1 503 No ready replica\r\n\r\n");
    };
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    splice(client, from_client, &replica)
}
