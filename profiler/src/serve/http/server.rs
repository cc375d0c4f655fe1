//! The thread that takes connections. Each has one request, and a limited time to send it and to read the answer.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::sleep;

use super::listener::Socket;
use super::peer::Peer;
use super::state::ServerState;
use super::{exchange, routes};
use crate::serve::Listener;

/// Further clients wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 32;
const MAX_HEAD: usize = 16 << 10;
const HEAD_TIME: Duration = Duration::from_secs(5);
const ANSWER_TIME: Duration = Duration::from_secs(30);

/// It serves until it is dropped.
pub struct Server(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

enum Acceptor {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Acceptor {
    async fn accept(&self) -> io::Result<(Peer, Box<dyn Stream>)> {
        match self {
            Self::Tcp(tcp) => tcp.accept().await.map(|(stream, _)| (Peer::of_tcp(&stream), Box::new(stream) as _)),
            Self::Unix(unix) => unix.accept().await.map(|(stream, _)| (Peer::of_unix(&stream), Box::new(stream) as _)),
        }
    }
}

impl Listener {
    pub fn serve(self, state: Arc<ServerState>) -> io::Result<Server> {
        let Self { socket, guard, name, file } = self;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let acceptor = {
            let _context = runtime.enter();
            match socket {
                Socket::Tcp(tcp) => tcp.set_nonblocking(true).and(TcpListener::from_std(tcp)).map(Acceptor::Tcp),
                Socket::Unix(unix) => unix.set_nonblocking(true).and(UnixListener::from_std(unix)).map(Acceptor::Unix),
            }?
        };
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("http".into()).spawn(move || {
            runtime.spawn(accept(acceptor, routes::router(state, guard)));
            let _ = runtime.block_on(stopped);
            drop(file);
        })?;
        log::info!("Serving {name}");
        Ok(Server(Some((stop, thread))))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(acceptor: Acceptor, router: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let client = Client { router: router.clone(), _place: place };
        match acceptor.accept().await {
            Ok((peer, stream)) => drop(tokio::spawn(client.attend(peer, stream))),
            // Out of descriptors or memory, for now.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

struct Client {
    router: Router,
    _place: OwnedSemaphorePermit,
}

impl Client {
    async fn attend(self, peer: Peer, stream: Box<dyn Stream>) {
        let answered = Notify::new();
        let router = TowerToHyperService::new(self.router);
        let peer = Arc::new(peer);
        let service = service_fn(|mut request| {
            request.extensions_mut().insert(Arc::clone(&peer));
            async {
                let response = router.call(request).await;
                answered.notify_one();
                response.map(exchange::with_headers)
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIME)
            .max_buf_size(MAX_HEAD)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        let too_slow = async {
            answered.notified().await;
            sleep(ANSWER_TIME).await;
        };
        tokio::select! {
            _ = connection => {}
            () = too_slow => {}
        }
    }
}
