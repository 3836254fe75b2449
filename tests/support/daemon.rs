use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Process, Run, Scratch, no_fork, until};

/// A running daemon on a port of its own, with its log.
pub struct Daemon {
    pub process: Process,
    pub address: String,
    log: Arc<Mutex<Vec<Value>>>,
}

impl Scratch {
    /// Starts a daemon and waits until it is ready. Its sweeps are an hour apart unless
    /// `arguments` says otherwise, so that a test of events is not passed by a sweep.
    pub fn daemon(&self, arguments: &str) -> Daemon {
        Daemon::start(
            self.tailbound(arguments)
                .env("TAILBOUND_SWEEP_INTERVAL", "1h"),
        )
        .ready()
    }
}

impl Daemon {
    /// Starts a daemon and waits until it listens.
    pub fn start(command: &mut Command) -> Daemon {
        let mut process = command
            .env("TAILBOUND_LISTEN", "127.0.0.1:0")
            .stderr(Stdio::piped())
            .start();
        let mut lines = BufReader::new(process.0.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok)
            .map(|line| serde_json::from_str(&line).unwrap_or(Value::String(line)));
        let mut early: Vec<Value> = Vec::new();
        let address = loop {
            let line = lines
                .next()
                .unwrap_or_else(|| panic!("the daemon ended: {early:#?}"));
            let address = line["address"].as_str().map(str::to_owned);
            early.push(line);
            if let Some(address) = address {
                break address;
            }
        };
        let log = Arc::new(Mutex::new(early));
        let shared = log.clone();
        std::thread::spawn(move || lines.for_each(|line| shared.lock().unwrap().push(line)));
        Daemon {
            process,
            address,
            log,
        }
    }

    pub fn ready(self) -> Daemon {
        until("the daemon is ready", || self.get("/readyz").0 == 200);
        self
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        http_get(&self.address, path).unwrap()
    }

    #[track_caller]
    pub fn settle(&self) {
        drop(no_fork());
        let (code, body) = self.get("/settle");
        assert_eq!(code, 200, "{body}");
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    /// The open findings with this reason.
    pub fn findings(&self, reason: &str) -> Vec<Value> {
        with_reason(&self.status()["findings"], reason)
    }

    /// The value of a series such as `repairs_total{kind="permissions"}`.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let (metrics, prefix) = (self.get("/metrics").1, format!("tailbound_{series} "));
        let value = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
        value
            .unwrap_or_else(|| panic!("no {series} in\n{metrics}"))
            .parse()
            .unwrap()
    }

    pub fn log(&self) -> Vec<Value> {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.log()
                .iter()
                .rev()
                .take(40)
                .rev()
                .for_each(|line| eprintln!("{line}"));
        }
    }
}

pub fn with_reason(list: &Value, reason: &str) -> Vec<Value> {
    list.as_array()
        .unwrap()
        .iter()
        .filter(|item| item["reason"] == reason)
        .cloned()
        .collect()
}

pub fn http_get(address: &str, path: &str) -> std::io::Result<(u16, String)> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let (head, body) = reply
        .split_once("\r\n\r\n")
        .ok_or(std::io::ErrorKind::UnexpectedEof)?;
    Ok((head[9..12].parse().unwrap(), body.to_owned()))
}
