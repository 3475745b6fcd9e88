//! Stands between Weir and a real service, and misbehaves on request.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What to do with the next ClickHouse insert.
pub enum Mischief {
    /// Answer this and pass nothing on.
    Answer(String),
    /// Let the server take the insert, then hang up instead of answering.
    LoseTheReply,
}

#[derive(Default)]
pub struct Proxy {
    pub is_down: AtomicBool,
    /// Takes requests, and holds them back.
    pub is_frozen: AtomicBool,
    /// Whether a client has hung up on a request that was held back.
    pub has_outwaited: AtomicBool,
    /// Resets every other connection, once a request has come on it.
    pub resets: AtomicBool,
    /// Makes a Redis cluster node greet as a single server, as Redis Enterprise does.
    pub hides_cluster: AtomicBool,
    pub inserts: Mutex<VecDeque<Mischief>>,
}

impl Proxy {
    /// Returns `url` with the proxy's address in place of the service's.
    pub fn before(url: &str) -> (Arc<Self>, String) {
        let service = url.split('/').nth(2).unwrap().rsplit('@').next().unwrap().to_owned();
        let (proxy, listener) = (Arc::<Self>::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (url, shared) =
            (url.replace(&service, &listener.local_addr().unwrap().to_string()), Arc::clone(&proxy));
        std::thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                if shared.resets.load(Ordering::SeqCst) && number % 2 == 0 {
                    // To close it with bytes unread is to reset it.
                    drop(client.peek(&mut [0]));
                    continue;
                }
                let (proxy, server) = (Arc::clone(&shared), TcpStream::connect(&service).unwrap());
                std::thread::spawn(move || proxy.carry(&client, &server));
            }
        });
        (proxy, url)
    }

    fn hold(&self, client: &TcpStream) {
        while self.is_frozen.load(Ordering::SeqCst) {
            client.set_read_timeout(Some(Duration::from_millis(20))).unwrap();
            if let Ok(length) = client.peek(&mut [0]) {
                self.has_outwaited.fetch_or(length == 0, Ordering::SeqCst);
                std::thread::sleep(Duration::from_millis(20));
            }
            client.set_read_timeout(None).unwrap();
        }
    }

    fn carry(&self, mut client: &TcpStream, mut server: &TcpStream) {
        let loses_reply = AtomicBool::new(false);
        let hang_up = move || drop((client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both)));
        std::thread::scope(|scope| {
            let (mut replies, mut asker, loses_reply) = (server, client, &loses_reply);
            scope.spawn(move || {
                let mut bytes = [0; 65_536];
                while let Ok(length @ 1..) = replies.read(&mut bytes) {
                    let mut reply = bytes[..length].to_vec();
                    if self.hides_cluster.load(Ordering::SeqCst) {
                        let text = String::from_utf8_lossy(&reply);
                        reply = text.replace("$7\r\ncluster\r\n", "$10\r\nstandalone\r\n").into_bytes();
                    }
                    if loses_reply.load(Ordering::SeqCst) || asker.write_all(&reply).is_err() {
                        break;
                    }
                }
                hang_up();
            });
            let (mut bytes, mut answer) = ([0; 65_536], None);
            while let Ok(length @ 1..) = client.read(&mut bytes) {
                let request = &bytes[..length];
                self.hold(client);
                if request.starts_with(b"POST")
                    && String::from_utf8_lossy(request).contains("insert_deduplication_token")
                {
                    match self.inserts.lock().unwrap().pop_front() {
                        Some(Mischief::Answer(text)) => answer = Some(text),
                        Some(Mischief::LoseTheReply) => loses_reply.store(true, Ordering::SeqCst),
                        None => {}
                    }
                }
                let sent = match &answer {
                    _ if self.is_down.load(Ordering::SeqCst) => break,
                    None => server.write_all(request),
                    Some(_) if request.ends_with(b"0\r\n\r\n") => {
                        client.write_all(answer.take().unwrap().as_bytes())
                    }
                    Some(_) => Ok(()),
                };
                if sent.is_err() {
                    break;
                }
            }
            hang_up();
        });
    }
}
