//! An HTTP and SOCKS5 proxy that wants a password, and leads to one loopback port.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;

use crate::listener::{Listener, read_head, splice};
use crate::object::encode;
use crate::port::loopback;

const USER: &str = "lab";
const PASSWORD: &str = "p@ss";
const PASSWORD_IN_URL: &str = "p%40ss";
const SOCKS5: u8 = 5;

pub struct Proxy {
    listener: Listener,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// Whatever host a client asks for, it is connected to `port`.
    pub fn start(port: u16) -> Self {
        let targets = Arc::new(Mutex::new(Vec::new()));
        let asked = targets.clone();
        let listener = Listener::start(move |client| {
            let asked = asked.clone();
            thread::spawn(move || {
                let mut from_client = BufReader::new(&client);
                let handshake = match from_client.fill_buf()?.first() {
                    Some(&SOCKS5) => socks,
                    _ => connect,
                };
                let Some(host) = handshake(&mut from_client, &client)? else { return Ok(()) };
                asked.lock().expect("no holder panics").push(host);
                splice(&client, from_client, &TcpStream::connect(loopback(port))?)
            });
        });
        Self { listener, targets }
    }

    /// Its address with the password, for the scheme `http` or `socks5`.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{USER}:{PASSWORD_IN_URL}@{}", loopback(self.listener.port()))
    }

    /// The hosts that clients with the right password have asked for.
    pub fn hosts(&self) -> Vec<String> {
        self.targets.lock().expect("no holder panics").clone()
    }
}

fn connect(from: &mut BufReader<&TcpStream>, mut to: &TcpStream) -> io::Result<Option<String>> {
    let head = read_head(from);
    let authorization = format!("Basic {}", encode(&format!("{USER}:{PASSWORD}")));
    if !head.iter().any(|line| line.ends_with(&authorization)) {
        return to.write_all(b"HTTP/1.1 407 Password wanted\r\n\r\n").map(|()| None);
    }
    to.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(head[0].split([' ', ':']).nth(1).map(String::from))
}

/// RFC 1928 with the authentication of RFC 1929, for a target that is given by name.
fn socks(from: &mut BufReader<&TcpStream>, mut to: &TcpStream) -> io::Result<Option<String>> {
    const BY_PASSWORD: u8 = 2;
    // Skips some bytes, and reads a field that starts with its length.
    let mut field = |skipped: usize| {
        let mut start = vec![0; skipped + 1];
        from.read_exact(&mut start)?;
        let mut value = vec![0; start[skipped].into()];
        from.read_exact(&mut value).map(|()| value)
    };
    if !field(1)?.contains(&BY_PASSWORD) {
        return to.write_all(&[SOCKS5, 0xff]).map(|()| None);
    }
    to.write_all(&[SOCKS5, BY_PASSWORD])?;
    if field(1)? != USER.as_bytes() || field(0)? != PASSWORD.as_bytes() {
        return to.write_all(&[1, 1]).map(|()| None);
    }
    to.write_all(&[1, 0])?;
    let host = String::from_utf8_lossy(&field(4)?).into_owned();
    from.read_exact(&mut [0; 2])?;
    to.write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok(Some(host))
}
