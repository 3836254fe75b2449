//! Asks the daemon that runs in this pod.
//!
//! It speaks plain HTTP/1.0 on loopback, which needs no HTTP client and no async runtime. It cannot
//! reach any other host.

use std::io::ErrorKind::{TimedOut, WouldBlock};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorContext, Reason, Result};
use crate::refusal;
use crate::report::Status;

const MAX_REPLY: u64 = 64 << 20;

pub const TIMEOUT: Duration = Duration::from_secs(10);

pub fn status(listen: SocketAddr, timeout: Duration) -> Result<Status> {
    decode(&get(listen, "/status", timeout)?)
}

pub fn decode<T: DeserializeOwned>(reply: &[u8]) -> Result<T> {
    serde_json::from_slice(reply).map_err(|error| {
        let why = format!("the daemon's reply is not of this release: {error}");
        Error::new(Reason::BadRequest, why)
    })
}

pub fn get(listen: SocketAddr, path: &str, timeout: Duration) -> Result<Vec<u8>> {
    ask(listen, "GET", path, timeout)
}

/// The body of a reply with status 200. `listen` is the address that the daemon was given.
pub fn ask(listen: SocketAddr, method: &str, path: &str, timeout: Duration) -> Result<Vec<u8>> {
    let ip = if listen.ip().is_unspecified() {
        IpAddr::from(Ipv4Addr::LOCALHOST)
    } else {
        listen.ip()
    };
    let address = SocketAddr::new(ip, listen.port());
    if !ip.to_canonical().is_loopback() {
        return Err(Error::new(
            Reason::InvalidSettings,
            format!("the daemon is asked on loopback only, and LISTEN is {listen}"),
        ));
    }
    match exchange(address, method, path, timeout) {
        Err(error) if matches!(error.kind(), WouldBlock | TimedOut) => {
            let why = format!("the daemon at {address} has not answered");
            Err(Error::new(Reason::Timeout, why))
        }
        reply => body_of(
            &reply.context(format!("reach the daemon at {address}"))?,
            address,
        ),
    }
}

/// Sends one request, and returns the whole reply.
fn exchange(
    address: SocketAddr,
    method: &str,
    path: &str,
    timeout: Duration,
) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    // HTTP/1.0, so that the reply is neither chunked nor kept alive.
    let request = format!("{method} {path} HTTP/1.0\r\nHost: {address}\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    let mut reply = Vec::new();
    stream.take(MAX_REPLY).read_to_end(&mut reply)?;
    Ok(reply)
}

fn body_of(reply: &[u8], address: SocketAddr) -> Result<Vec<u8>> {
    let Some(head_end) = memchr::memmem::find(reply, b"\r\n\r\n") else {
        let why = format!("the daemon at {address} hung up");
        return Err(Error::new(Reason::ServiceUnavailable, why));
    };
    let body = &reply[head_end + 4..];
    let status_code = reply.split(|&byte| byte == b' ').nth(1);
    if status_code == Some(b"200") {
        return Ok(body.to_vec());
    }
    if let Some(refusal) = refusal::from_status(&String::from_utf8_lossy(body)) {
        return Err(refusal);
    }
    let why = format!("what listens at {address} is not tailbound");
    Err(Error::new(Reason::BadRequest, why))
}
