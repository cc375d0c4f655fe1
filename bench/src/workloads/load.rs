//! Requests to the site, one at a time or from a fixed number of clients.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// The home page, a post, a search, the REST API and the feed.
pub const PAGES: [&str; 5] = ["/", "/post-7/", "/?s=cache", "/wp-json/wp/v2/posts", "/feed/"];

/// Clients that each wait for a reply before asking again, so that no queue can build up.
#[derive(Clone, Copy)]
pub struct Load {
    pub clients: usize,
    /// Between a reply and the client's next request.
    pub pause: Duration,
    /// From one request of a client's to its next, at the least.
    pub period: Duration,
    pub pages: &'static [&'static str],
}

impl Load {
    pub const fn flat_out(clients: usize) -> Self {
        Self { clients, pause: Duration::ZERO, period: Duration::ZERO, pages: &PAGES }
    }

    /// Keeps the load up while `body` runs. One failed request fails the measurement.
    pub fn during<T>(self, site: SocketAddr, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let stop = &AtomicBool::new(false);
        let client = |first_page| -> Result<()> {
            let pages = self.pages.iter().cycle().skip(first_page);
            for page in pages.take_while(|_| !stop.load(Ordering::Relaxed)) {
                let start = Instant::now();
                get(site, page, None)?;
                thread::sleep(self.pause.max(self.period.saturating_sub(start.elapsed())));
            }
            Ok(())
        };
        thread::scope(|scope| {
            let clients: Vec<_> = (0..self.clients).map(|n| scope.spawn(move || client(n))).collect();
            let result = {
                let _stop = SetOnDrop(stop);
                body()
            };
            for client in clients {
                client.join().expect("a client panicked")?;
            }
            result
        })
    }
}

/// Ends the clients after a panic too, which would otherwise wait for them for ever.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// HTTP/1.0 needs no client library: the reply ends when the connection does.
pub fn get(site: SocketAddr, page: &str, excimer_rate: Option<u32>) -> Result<()> {
    let header = excimer_rate.map_or(String::new(), |rate| format!("X-Excimer-Rate: {rate}\r\n"));
    let request = format!("GET {page} HTTP/1.0\r\nHost: {site}\r\n{header}\r\n");
    let mut reply = Vec::new();
    TcpStream::connect(site)
        .and_then(|mut stream| {
            stream.set_read_timeout(Some(Duration::from_secs(60)))?;
            stream.write_all(request.as_bytes())?;
            stream.read_to_end(&mut reply)
        })
        .with_context(|| format!("no reply from http://{site}{page}"))?;
    // Without its theme WordPress answers 200 with an empty page, which is no workload.
    ensure!(
        reply.starts_with(b"HTTP/1.1 200") && reply.len() > 2000,
        "http://{site}{page} isn't the page expected:\n{}",
        String::from_utf8_lossy(&reply[..reply.len().min(500)])
    );
    Ok(())
}
