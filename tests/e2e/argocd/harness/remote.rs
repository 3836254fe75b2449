//! The origins over HTTP on loopback, behind a password: git's own `http-backend` answers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use super::{App, Argo};
use crate::support::*;

pub const PASSWORD: &str = "hunter2";
/// `argo:hunter2`, as HTTP sends it.
pub const ENCODED_PASSWORD: &str = "YXJnbzpodW50ZXIy";
/// While this file of the scratch directory exists, every connection is closed unanswered.
pub const OUTAGE: &str = "origins/outage";

impl App {
    /// From now on its repository is a private one, served until the tests end.
    pub fn make_private(&mut self, argo: &Argo) {
        let home = argo.scratch.path("");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if !home.join(OUTAGE).exists() {
                    let _ = answer(&home, stream);
                }
            }
        });
        self.origin.url = format!("http://{address}/{}", self.origin.dir);
        self.source.url = self.origin.url.clone();
        self.source.password = PASSWORD.into();
    }
}

fn answer(home: &Path, mut stream: TcpStream) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let value = head.iter().find_map(|line| line.strip_prefix(name));
        value.unwrap_or_default().trim()
    };
    let mut body = vec![0; header("Content-Length:").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    if !header("Authorization:").ends_with(ENCODED_PASSWORD) {
        return stream.write_all(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic\r\n\r\n");
    }
    let words: Vec<&str> = head[0].split([' ', '?']).collect();
    let mut backend = command("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", home);
    backend.envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", words[0]),
        ("PATH_INFO", words[1]),
        ("QUERY_STRING", words[2]),
        ("CONTENT_TYPE", header("Content-Type:")),
        ("HTTP_CONTENT_ENCODING", header("Content-Encoding:")),
        ("GIT_PROTOCOL", header("Git-Protocol:")),
    ]);
    stream.write_all(b"HTTP/1.0 200 OK\r\n")?;
    stream.write_all(&backend.feed(body).stdout)
}
