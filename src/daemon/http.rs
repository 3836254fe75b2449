//! Metrics, probes, the barrier and the status page.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::socket::{setsockopt, sockopt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::Daemon;
use crate::error::{Error, ErrorContext, Reason, Result};

const MAX_CONNECTIONS: u64 = 128;
const MAX_REQUEST: usize = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";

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

/// Serves for ever. When connections run short the oldest goes, so idle ones cannot shut a probe out.
pub async fn serve(listener: TcpListener, daemon: Arc<Daemon>) {
    // The file work needs descriptors too.
    let room = getrlimit(Resource::RLIMIT_NOFILE).map_or(MAX_CONNECTIONS, |(soft, _)| {
        (soft / 4).clamp(2, MAX_CONNECTIONS)
    }) as usize;
    let server = Arc::new(Server {
        daemon,
        waiters: Semaphore::new(room / 2),
    });
    let mut connections: VecDeque<Connection> = VecDeque::new();
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            close_oldest(&mut connections);
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() >= room {
            close_oldest(&mut connections);
        }
        let is_waiting = Arc::new(AtomicBool::new(false));
        let task = tokio::spawn(server.clone().connection(stream, peer, is_waiting.clone()));
        connections.push_back(Connection { task, is_waiting });
        // Lets this connection be answered before many more can push it out.
        tokio::task::yield_now().await;
    }
}

struct Connection {
    task: JoinHandle<()>,
    /// For the barrier. At most half of them are.
    is_waiting: Arc<AtomicBool>,
}

fn close_oldest(connections: &mut VecDeque<Connection>) {
    let oldest = connections
        .iter()
        .position(|connection| !connection.is_waiting.load(Relaxed));
    oldest
        .and_then(|index| connections.remove(index))
        .inspect(|oldest| oldest.task.abort());
}

struct Server {
    daemon: Arc<Daemon>,
    waiters: Semaphore,
}

impl Server {
    async fn connection(
        self: Arc<Self>,
        stream: TcpStream,
        peer: SocketAddr,
        is_waiting: Arc<AtomicBool>,
    ) {
        let is_local = peer.ip().to_canonical().is_loopback();
        let service = hyper::service::service_fn(|request| {
            let (server, is_waiting) = (self.clone(), is_waiting.clone());
            async move {
                is_waiting.store(true, Relaxed);
                let answer = server.answer(&request, is_local).await;
                is_waiting.store(false, Relaxed);
                Ok::<_, Infallible>(answer.unwrap_or_else(|error| refusal(&error)))
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(REQUEST_TIMEOUT)
            .max_buf_size(MAX_REQUEST);
        // A client may close its side once it has asked, as `nc` does.
        let _ = http
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service)
            .await;
    }

    async fn answer(
        &self,
        request: &Request<Incoming>,
        is_local: bool,
    ) -> Result<Response<String>> {
        let (daemon, path) = (&self.daemon, request.uri().path());
        let refuse = |reason, why: &str| Err(Error::new(reason, why));
        let is_allowed = matches!(*request.method(), Method::GET | Method::HEAD)
            || (request.method(), path) == (&Method::POST, "/settle");
        match path {
            "/metrics" | "/healthz" | "/readyz" | "/settle" | "/status" if !is_allowed => {
                refuse(Reason::MethodNotAllowed, "use GET")
            }
            "/settle" | "/status" if !is_local => {
                refuse(Reason::Forbidden, "this path is served on loopback only")
            }
            "/metrics" => Ok(reply(
                "text/plain; version=0.0.4; charset=utf-8",
                daemon.reconciler.report.exposition(),
            )),
            "/healthz" if daemon.is_stalled() => refuse(
                Reason::ServiceUnavailable,
                "a worker has stopped making progress",
            ),
            "/readyz" if !daemon.is_ready() => {
                refuse(Reason::ServiceUnavailable, "the first pass has not ended")
            }
            "/healthz" | "/readyz" => Ok(reply(TEXT, "ok\n".into())),
            "/settle" => {
                let Ok(_place) = self.waiters.try_acquire() else {
                    return refuse(Reason::TooManyRequests, "too many are waiting");
                };
                daemon.settle().await;
                Ok(reply(TEXT, "ok\n".into()))
            }
            "/status" => {
                let mut status = daemon.reconciler.report.status();
                status["ready"] = daemon.is_ready().into();
                Ok(reply(JSON, format!("{status}\n")))
            }
            _ => refuse(
                Reason::NotFound,
                "the paths are /metrics, /healthz, /readyz, /settle and /status",
            ),
        }
    }
}

fn reply(content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn refusal(error: &Error) -> Response<String> {
    let mut response = reply(JSON, format!("{}\n", error.status()));
    *response.status_mut() =
        StatusCode::from_u16(error.reason.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if error.reason == Reason::MethodNotAllowed {
        response
            .headers_mut()
            .insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    }
    response
}
