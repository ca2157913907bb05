//! Stands between two processes on loopback, keeps what passes, and can change one byte.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// Which connection, whether in what the caller sends, and which byte.
pub type Change = (usize, bool, usize);

pub struct Relay {
    pub address: String,
    seen: Arc<Mutex<Vec<u8>>>,
}

fn pass(mut from: TcpStream, mut to: TcpStream, change: Option<usize>, seen: &Mutex<Vec<u8>>) {
    let mut buffer = vec![0; 1 << 16];
    let mut passed = 0;
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &mut buffer[..length];
        if let Some(byte) = change.and_then(|at| bytes.get_mut(at.checked_sub(passed)?)) {
            *byte ^= 1;
        }
        passed += length;
        seen.lock().unwrap().extend_from_slice(bytes);
        if to.write_all(bytes).is_err() {
            break;
        }
    }
    _ = to.shutdown(Shutdown::Write);
}

impl Relay {
    pub fn start(target: &str, change: Option<Change>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let (target, seen) = (target.to_owned(), relay.seen.clone());
        std::thread::spawn(move || {
            let pairs =
                listener.incoming().filter_map(|caller| Some((caller.ok()?, TcpStream::connect(&target).ok()?)));
            for (connection, (caller, called)) in pairs.enumerate() {
                for (from, to, by_caller) in [(&caller, &called, true), (&called, &caller, false)] {
                    let change = change.filter(|change| (change.0, change.1) == (connection, by_caller));
                    let (from, to, seen) = (from.try_clone().unwrap(), to.try_clone().unwrap(), seen.clone());
                    std::thread::spawn(move || pass(from, to, change.map(|change| change.2), &seen));
                }
            }
        });
        relay
    }

    pub fn seen(&self) -> Vec<u8> {
        self.seen.lock().unwrap().clone()
    }
}
