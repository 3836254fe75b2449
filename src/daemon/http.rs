//! Serves HTTP on a bounded number of connections.
//!
//! When connections run short the oldest is closed. That may cut off a slow client, but idle ones
//! can never shut out the kubelet's probe.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::routes::HttpRoutes;
use super::state::Daemon;
use crate::error::{ErrorContext, Result};

const MAX_CONNECTIONS: u64 = 128;
const MAX_REQUEST: usize = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = |address: SocketAddr| {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        if address.is_ipv6() {
            setsockopt(&socket, sockopt::Ipv6V6Only, &false)?;
        }
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)
    };
    match bind(address) {
        // The node has no IPv6.
        Err(error)
            if address.is_ipv6()
                && address.ip().is_unspecified()
                && error.kind() != std::io::ErrorKind::AddrInUse =>
        {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        bound => bound,
    }
    .context(format!("listen on {address}"))
}

/// Serves for ever.
pub async fn serve(listener: TcpListener, daemon: Arc<Daemon>) {
    // The file work needs descriptors too.
    let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    let max_connections = (open_files / 4).clamp(2, MAX_CONNECTIONS) as usize;
    let routes = Arc::new(HttpRoutes {
        daemon,
        waiters: Semaphore::new(max_connections / 2),
    });
    let mut connections: VecDeque<Connection> = VecDeque::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            close_oldest(&mut connections);
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() >= max_connections {
            close_oldest(&mut connections);
        }
        let is_waiting = Arc::new(AtomicBool::new(false));
        let task = tokio::spawn(connection(routes.clone(), stream, peer, is_waiting.clone()));
        connections.push_back(Connection { task, is_waiting });
        // Lets this connection be answered before many more can push it out.
        tokio::task::yield_now().await;
    }
}

struct Connection {
    task: JoinHandle<()>,
    /// Its request waits for a worker, so it is not closed. At most half of all connections do.
    is_waiting: Arc<AtomicBool>,
}

fn close_oldest(connections: &mut VecDeque<Connection>) {
    let oldest = connections
        .iter()
        .position(|connection| !connection.is_waiting.load(Relaxed));
    if let Some(oldest) = oldest.and_then(|index| connections.remove(index)) {
        oldest.task.abort();
    }
}

async fn connection(
    routes: Arc<HttpRoutes>,
    stream: TcpStream,
    peer: SocketAddr,
    is_waiting: Arc<AtomicBool>,
) {
    let is_local = peer.ip().to_canonical().is_loopback();
    let service = hyper::service::service_fn(|request| {
        let (routes, is_waiting) = (routes.clone(), is_waiting.clone());
        async move {
            is_waiting.store(true, Relaxed);
            let answer = routes.answer(&request, is_local).await;
            is_waiting.store(false, Relaxed);
            Ok::<_, Infallible>(answer)
        }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST)
        // A client may close its side once it has asked, as `nc` does.
        .half_close(true);
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}
