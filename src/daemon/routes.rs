//! Answers HTTP requests: metrics, probes, the barrier, the status, the runs and eviction.
//!
//! There is no authentication. Instead, whatever names a path or changes something is served on
//! loopback only.

use std::sync::Arc;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, ORIGIN};
use hyper::{Method, Request, Response, StatusCode};
use serde::Serialize;
use tokio::sync::Semaphore;

use super::state::Daemon;
use crate::Locked;
use crate::error::{Error, Reason, Result};
use crate::report::Status;

const TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct HttpRoutes {
    pub daemon: Arc<Daemon>,
    /// Limits how many requests may wait for a worker at once.
    pub waiters: Semaphore,
}

impl HttpRoutes {
    pub async fn answer<B>(&self, request: &Request<B>, is_local: bool) -> Response<String> {
        let answer = self.try_answer(request, is_local).await;
        answer.unwrap_or_else(|error| refusal(&error, request.uri().path()))
    }

    async fn try_answer<B>(
        &self,
        request: &Request<B>,
        is_local: bool,
    ) -> Result<Response<String>> {
        let (daemon, path, method) = (&self.daemon, request.uri().path(), request.method());
        let refuse = |reason, why: &str| Err(Error::new(reason, why));
        let is_get = matches!(*method, Method::GET | Method::HEAD);
        let ok = || Ok(reply(TEXT, "ok\n".into()));
        let waiting_permit = || {
            let crowded = |_| Error::new(Reason::TooManyRequests, "too many are waiting");
            self.waiters.try_acquire().map_err(crowded)
        };
        match path {
            "/settle" if method == Method::POST || is_get => {}
            "/evict" if method == Method::POST => {}
            "/metrics" | "/healthz" | "/readyz" | "/runs" | "/status" if is_get => {}
            "/evict" => return refuse(Reason::MethodNotAllowed, "use POST"),
            "/metrics" | "/healthz" | "/readyz" | "/runs" | "/settle" | "/status" => {
                return refuse(Reason::MethodNotAllowed, "use GET");
            }
            _ => {
                let why =
                    "the paths are /metrics, /healthz, /readyz, /settle, /status, /runs and /evict";
                return refuse(Reason::NotFound, why);
            }
        }
        match path {
            "/metrics" => Ok(reply(METRICS, daemon.reconciler.report.exposition())),
            "/healthz" => match daemon.supervisor.fault() {
                Some(fault) => refuse(Reason::ServiceUnavailable, &fault),
                None => ok(),
            },
            "/readyz" if daemon.is_ready() => ok(),
            "/readyz" => refuse(Reason::ServiceUnavailable, "the first pass has not ended"),
            _ if !is_local => refuse(Reason::Forbidden, "this path is served on loopback only"),
            "/settle" => {
                let _permit = waiting_permit()?;
                daemon.settle().await;
                ok()
            }
            "/status" => Ok(json(&Status {
                ready: Some(daemon.is_ready()),
                ..daemon.reconciler.report.status()
            })),
            "/runs" => Ok(json(&daemon.runs.locked().list())),
            // A page in a browser can reach loopback too, for one through a port-forward.
            _ if request.headers().contains_key(ORIGIN) => {
                refuse(Reason::Forbidden, "this path is not served to a browser")
            }
            _ => {
                let _permit = waiting_permit()?;
                self.evict(request.uri().query().unwrap_or_default()).await
            }
        }
    }

    async fn evict(&self, query: &str) -> Result<Response<String>> {
        let (mut name, mut dry_run) = (String::new(), false);
        let refuse = |why| Err(Error::new(Reason::BadRequest, why));
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*key, &*value) {
                ("name", _) => name = value.into(),
                ("dryRun", "true" | "false") => dry_run = value == "true",
                _ => return refuse("the parameters are name and dryRun=true"),
            }
        }
        if name.is_empty() {
            return refuse("name a cache entry, or its repository");
        }
        let answer = self.daemon.work_queues.request_eviction(name, dry_run);
        let stopped = |_| Error::new(Reason::ServiceUnavailable, "the eviction was given up");
        Ok(json(&answer.await.map_err(stopped)??))
    }
}

fn json(value: &impl Serialize) -> Response<String> {
    let text = serde_json::to_string(value).expect("keys that are strings");
    reply(JSON, text + "\n")
}

fn reply(content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn refusal(error: &Error, path: &str) -> Response<String> {
    let mut response = json(&error.status());
    *response.status_mut() =
        StatusCode::from_u16(error.reason.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if error.reason == Reason::MethodNotAllowed {
        let allowed = if path == "/evict" {
            "POST"
        } else {
            "GET, HEAD"
        };
        let headers = response.headers_mut();
        headers.insert(ALLOW, HeaderValue::from_static(allowed));
    }
    response
}
