//! Requests to the repo-server: protobuf by hand, carried by curl.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::Argo;
use crate::support::*;

/// The manifests, one JSON document a line, or the repo-server's error.
pub type Rendered = Result<String, String>;

/// What an Application asks for. [`super::Origin`] and [`super::Charts`] make them.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub url: String,
    pub revision: String,
    pub path: String,
    /// Set for a chart repository.
    pub chart: String,
    /// 0 is the whole history. Argo CD 2.12 knows no other.
    pub depth: u64,
    pub lfs: bool,
    /// Whether plain manifests are also taken from subdirectories.
    pub recurse: bool,
    /// Set for a private repository.
    pub password: String,
    /// A repository whose `values.yaml` on `main` is given to Helm as `$values/values.yaml`.
    pub values_from: Option<String>,
    /// With one, Argo CD edits the kustomization in the clone.
    pub name_prefix: Option<String>,
    /// The name of the config management plugin that renders it.
    pub plugin: Option<String>,
    /// Argo CD's `kustomize.buildOptions`.
    pub build_options: String,
}

#[derive(Clone, Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Message {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn number(self, field: u64, value: u64) -> Message {
        self.varint(field << 3).varint(value)
    }

    fn bytes(self, field: u64, value: impl AsRef<[u8]>) -> Message {
        let value = value.as_ref();
        let mut message = self.varint(field << 3 | 2).varint(value.len() as u64);
        message.0.extend(value);
        message
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn message() -> Message {
    Message::default()
}

impl Source {
    fn repository(&self) -> Message {
        let user = if self.password.is_empty() { "" } else { "argo" };
        message()
            .bytes(1, &self.url)
            .bytes(2, user)
            .bytes(3, &self.password)
            .number(8, self.lfs.into())
            .number(27, self.depth)
    }

    fn application_source(&self) -> Message {
        let mut source = message()
            .bytes(1, &self.url)
            .bytes(2, &self.path)
            .bytes(4, &self.revision)
            .bytes(12, &self.chart);
        if !self.chart.is_empty() || self.values_from.is_some() {
            let mut helm = message().bytes(3, "release");
            if self.values_from.is_some() {
                helm = helm.bytes(1, "$values/values.yaml");
            }
            source = source.bytes(7, helm);
        }
        if self.recurse {
            source = source.bytes(10, message().number(1, 1));
        }
        if let Some(plugin) = &self.plugin {
            source = source.bytes(11, message().bytes(1, plugin));
        }
        if let Some(prefix) = &self.name_prefix {
            source = source.bytes(8, message().bytes(1, prefix));
        }
        source
    }

    /// No answer comes from Redis. A chart is taken from the volume, if it is there: `noCache`
    /// would fetch it anew, so a new application name gets past Redis instead.
    fn manifest_request(&self) -> Message {
        static REQUESTS: AtomicUsize = AtomicUsize::new(0);
        let is_git = self.chart.is_empty();
        let name = match is_git {
            true => "app".to_owned(),
            false => format!("app-{}", REQUESTS.fetch_add(1, Ordering::Relaxed)),
        };
        let request = message()
            .bytes(1, self.repository())
            .number(3, is_git.into())
            .bytes(5, name)
            .bytes(10, self.application_source())
            .bytes(13, message().bytes(1, &self.build_options))
            .bytes(14, "1.34.0")
            .number(18, 1);
        let Some(url) = &self.values_from else {
            return request;
        };
        let target = message().bytes(1, message().bytes(1, url)).bytes(2, "main");
        request
            .number(22, 1)
            .bytes(23, message().bytes(1, "$values").bytes(2, target))
    }
}

/// It outlasts a restart of the server, and can go to another thread.
pub struct Client {
    address: String,
}

impl Argo {
    pub fn client(&self) -> Client {
        Client {
            address: self.address(),
        }
    }

    pub fn render(&self, source: &Source) -> Rendered {
        self.client().render(source)
    }

    pub fn details(&self, source: &Source) -> Result<Vec<u8>, String> {
        self.client().details(source)
    }
}

impl Client {
    /// `GenerateManifest`.
    pub fn render(&self, source: &Source) -> Rendered {
        self.render_timed(source).0
    }

    /// The same with the time that the server took, which leaves out curl's own start.
    pub fn render_timed(&self, source: &Source) -> (Rendered, Duration) {
        let (reply, took) = self.call("GenerateManifest", source.manifest_request());
        let manifests = |reply: Vec<u8>| {
            let documents = fields(&reply, 1).into_iter();
            documents.map(|json| text(json) + "\n").collect()
        };
        (reply.map(manifests), took)
    }

    /// `GetAppDetails`, for which Argo CD parses `helm show values`. The reply is not decoded.
    pub fn details(&self, source: &Source) -> Result<Vec<u8>, String> {
        let query = message()
            .bytes(1, source.repository())
            .bytes(2, source.application_source())
            .number(6, 1)
            .number(7, 1);
        self.call("GetAppDetails", query).0
    }

    /// `UpdateRevisionForPaths`, which compares two commits for `manifest-generate-paths`.
    pub fn compare(&self, source: &Source, synced: &str) -> Result<(), String> {
        let request = message()
            .bytes(1, source.repository())
            .bytes(5, source.application_source())
            .bytes(11, synced)
            .bytes(12, &source.revision)
            .bytes(13, &source.path)
            .number(14, 1);
        self.call("UpdateRevisionForPaths", request).0.map(drop)
    }

    fn call(&self, method: &str, request: Message) -> (Result<Vec<u8>, String>, Duration) {
        let length = (request.0.len() as u32).to_be_bytes();
        let output = command("curl")
            .args(["-sS", "--http2-prior-knowledge", "--data-binary", "@-"])
            .args(["-H", "content-type: application/grpc", "-H", "te: trailers"])
            .args(["--max-time", "150", "--dump-header", "/dev/stderr"])
            .args(["--write-out", "%{stderr}seconds: %{time_total}\n"])
            .arg(format!(
                "http://{}/repository.RepoServerService/{method}",
                self.address
            ))
            .feed([&[0][..], &length, &request.0].concat());
        let headers = text(&output.stderr);
        let header = |name: &str| {
            let value = headers.lines().find_map(|line| line.strip_prefix(name));
            value.map(str::trim)
        };
        let took = Duration::from_secs_f64(header("seconds:").expect(&headers).parse().unwrap());
        let reply = match header("grpc-status:") {
            Some("0") => Ok(output.stdout[5..].to_vec()),
            _ => Err(header("grpc-message:").unwrap_or(&headers).to_owned()),
        };
        (reply, took)
    }
}

/// The values of one field of a message that holds only strings and messages.
fn fields(mut bytes: &[u8], wanted: u64) -> Vec<&[u8]> {
    let varint = |bytes: &mut &[u8]| {
        let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
        let digits = bytes.split_off(..length).unwrap().iter().rev();
        digits.fold(0, |value, digit| value << 7 | u64::from(digit & 0x7f))
    };
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let field = varint(&mut bytes) >> 3;
        let length = varint(&mut bytes) as usize;
        let value = bytes.split_off(..length).unwrap();
        values.extend((field == wanted).then_some(value));
    }
    values
}
