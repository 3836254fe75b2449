//! A repo-server pod without Kubernetes: each container is a PID namespace on one scratch volume.

#![allow(dead_code, reason = "each test and the benchmark use a part")]

mod app;
mod charts;
mod grpc;
mod origin;
mod remote;

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::*;

#[allow(unused_imports, reason = "each test and the benchmark use a part")]
pub use {app::*, charts::*, grpc::*, origin::*, remote::*};

pub const NEWEST: &str = "3.4.3";
pub const VERSIONS: [&str; 2] = [NEWEST, "2.12.3"];
/// The parent of all clones, relative to the scratch directory.
pub const CLONES: &str = "tmp/_argocd-repo";

/// What Argo CD's image has in `/etc/gitconfig`, and what lets submodules use `file://`.
const GIT_CONFIG: &str = r#"[filter "lfs"]
clean = git-lfs clean -- %f
smudge = git-lfs smudge -- %f
process = git-lfs filter-process
required = true
[protocol "file"]
allow = always
[user]
name = test
email = test@localhost
[init]
defaultBranch = main
"#;

pub struct Argo {
    // Fields drop in this order: the servers end before their files go.
    server: Option<Container>,
    redis: Process,
    pub scratch: Scratch,
    pub version: &'static str,
    /// More variables for the repo-server, from its next start on.
    pub environment: Vec<(&'static str, String)>,
    /// A directory with another git than the system's, from its next start on.
    pub git: Option<PathBuf>,
    has_shims: bool,
    ports: Ports,
}

struct Ports {
    grpc: u16,
    health: u16,
    redis: u16,
    sidecar: u16,
}

impl Argo {
    /// Starts Redis only, so that a test can mount a volume on `tmp` or plant files first.
    pub fn new(version: &'static str) -> Argo {
        let scratch = Scratch::new();
        let listeners = [(); 4].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [grpc, health, redis, sidecar] =
            listeners.map(|listener| listener.local_addr().unwrap().port());
        for dir in ["tmp", "helm", "plugins"] {
            scratch.mkdir(dir);
        }
        scratch.write(".gitconfig", GIT_CONFIG);
        let redis_server = scratch
            .command(tool("redis/bin/redis-server"))
            .args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--logfile",
                "redis.log",
            ])
            .args(["--port", &redis.to_string()])
            .start();
        until("Redis listens", || {
            TcpStream::connect(("127.0.0.1", redis)).is_ok()
        });
        Argo {
            server: None,
            redis: redis_server,
            scratch,
            version,
            environment: Vec::new(),
            git: None,
            has_shims: false,
            ports: Ports {
                grpc,
                health,
                redis,
                sidecar,
            },
        }
    }

    /// Puts the shims first on the repo-server's `PATH`, from its next start on.
    pub fn with_shims(mut self) -> Argo {
        self.scratch
            .tailbound("install shims --shim git --shim helm --shim kustomize")
            .ok();
        self.has_shims = true;
        self
    }

    pub fn started(mut self) -> Argo {
        self.restart();
        self
    }

    /// Ends the repo-server and all its children at once, as the OOM killer does.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// All that the repo-server has started, parents first.
    fn tools(&self) -> Vec<Pid> {
        let unshare = self.server.as_ref().unwrap().0.0.id();
        let mut family = vec![Pid::from_raw(unshare as i32)];
        let mut next = 0;
        while let Some(&parent) = family.get(next) {
            family.extend(children(parent));
            next += 1;
        }
        // Before them come `unshare`, the init and the server.
        family.split_off(3)
    }

    /// Kills all that the repo-server has started.
    pub fn kill_tools(&self) {
        for pid in self.tools() {
            let _ = kill(pid, Signal::SIGKILL);
        }
    }

    /// Kills the repo-server if it runs, starts it, and waits until it serves.
    pub fn restart(&mut self) {
        self.kill();
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.scratch.path("repo-server.log"))
            .unwrap();
        let mut command = self.in_container(&self.program());
        command
            .args(["--address=127.0.0.1", "--metrics-address=127.0.0.1"])
            .arg(format!("--port={}", self.ports.grpc))
            .arg(format!("--metrics-port={}", self.ports.health))
            .args(["--disable-tls", "--redis", &self.redis_address()])
            .env("ARGOCD_BINARY_NAME", "argocd-repo-server")
            .env("ARGOCD_GPG_ENABLED", "false")
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        for (name, path) in [
            ("ARGOCD_ASK_PASS_SOCK", "tmp/reposerver-ask-pass.sock"),
            ("ARGOCD_PLUGINSOCKFILEPATH", "plugins"),
            ("HELM_CACHE_HOME", "helm"),
            ("HELM_CONFIG_HOME", "helm"),
            ("HELM_DATA_HOME", "helm"),
            ("GIT_CONFIG_SYSTEM", ".gitconfig"),
        ] {
            command.env(name, self.scratch.path(path));
        }
        // git asks `argocd` for a password.
        let own = self.program().with_file_name("");
        let mut path = format!("{}:{}", std::env::var("PATH").unwrap(), own.display());
        if let Some(git) = &self.git {
            assert!(git.join("git").is_file(), "{git:?} has no git");
            path = format!("{}:{path}", git.display());
        }
        command.env("PATH", &path);
        if self.has_shims {
            let shims = self.scratch.path("shims");
            command
                .env("PATH", format!("{}:{path}", shims.display()))
                .env("TAILBOUND_PRESET", "argocd")
                .env("TAILBOUND_ROOT", self.scratch.path("tmp"))
                .env("TAILBOUND_LISTEN", self.sidecar_address());
        }
        let mut server = Container(command.envs(self.environment.clone()).start());
        let health = format!("127.0.0.1:{}", self.ports.health);
        until("the repo-server serves", || {
            assert!(server.0.0.try_wait().unwrap().is_none(), "it ended");
            TcpStream::connect(self.address()).is_ok()
                && http_get(&health, "/healthz").is_ok_and(|(code, _)| code == 200)
        });
        self.server = Some(server);
    }

    /// The sidecar at its default settings but for `arguments`. It sees none of the repo-server's
    /// processes. Dropping it kills it.
    pub fn sidecar(&self, arguments: &str) -> Daemon {
        let address = self.sidecar_address();
        until("the last sidecar has gone", || {
            TcpStream::connect(&address).is_err()
        });
        let mut command = self.in_container(&self.scratch.binary());
        command
            .args(["--preset", "argocd", "--root", "tmp", "--helm-root", "helm"])
            .args(["--listen", &address])
            .args(arguments.split_whitespace());
        Daemon::start(&mut command).ready()
    }

    /// An unprivileged command in a PID namespace of its own, below an init that reaps.
    pub fn in_container(&self, program: &Path) -> Command {
        // glibc drops an inherited TMPDIR when root starts a program with another's file ids.
        let user = format!("--reuid {USER} --regid {USER} --clear-groups");
        let init = format!(r#"TMPDIR=$HOME/tmp setpriv {user} "$@"; exit"#);
        let mut command = Command::new("unshare");
        command
            .args(["--pid", "--fork", "--mount-proc", "--kill-child"])
            .args(["bash", "-c", &init, "init"])
            .arg(program)
            .current_dir(self.scratch.path(""))
            .stdin(std::process::Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.scratch.path("").components().as_path());
        command
    }

    /// All of Argo CD. `ARGOCD_BINARY_NAME` picks the part.
    pub fn program(&self) -> PathBuf {
        tool(&format!("argocd-{}/bin/argocd", self.version))
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.grpc)
    }

    pub fn redis_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.redis)
    }

    pub fn sidecar_address(&self) -> String {
        format!("127.0.0.1:{}", self.ports.sidecar)
    }

    pub fn log(&self) -> String {
        text(&std::fs::read(self.scratch.path("repo-server.log")).unwrap_or_default())
    }

    /// The names in the parent of all clones, which only root can list.
    pub fn entries(&self) -> Vec<String> {
        privileged(|| self.scratch.list(CLONES))
    }

    /// The clone that the repo-server last made of `origin`, relative to the scratch directory.
    #[track_caller]
    pub fn clone_of(&self, origin: &Origin) -> String {
        self.clone_at(&origin.url)
    }

    #[track_caller]
    pub fn clone_at(&self, url: &str) -> String {
        let log = self.log();
        let announcement = format!("Initializing {url} to ");
        let (_, rest) = log.rsplit_once(&announcement).expect("it made no clone");
        let (_, name) = rest.split_once("_argocd-repo/").unwrap();
        format!("{CLONES}/{}", &name[..36])
    }

    /// Runs a script in the clone of `origin`, as its owner, and leaves the clone's mode as it was.
    #[track_caller]
    pub fn in_clone(&self, origin: &Origin, script: &str) -> String {
        self.in_clone_at(&origin.url, script)
    }

    #[track_caller]
    pub fn in_clone_at(&self, url: &str, script: &str) -> String {
        let clone = self.clone_at(url);
        let mode = self.scratch.mode(&clone);
        self.scratch.chmod(&clone, 0o700);
        let output = self.scratch.sh(&format!("cd {clone}\n{script}")).ok();
        if self.scratch.exists(&clone) {
            self.scratch.chmod(&clone, mode);
        }
        output
    }
}

impl Drop for Argo {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            for line in &lines[lines.len().saturating_sub(20)..] {
                eprintln!("{line:.400}");
            }
        }
    }
}

/// A process of [`Argo::in_container`]. Once it is dropped, nothing of its namespace runs.
pub struct Container(pub Process);

impl Drop for Container {
    fn drop(&mut self) {
        if let [init] = children(Pid::from_raw(self.0.0.id() as i32))[..] {
            let _ = kill(init, Signal::SIGKILL);
            let _ = self.0.0.wait();
        }
    }
}

/// Signals the program of [`Argo::in_container`], which is below `unshare` and the init.
pub fn signal_container(container: &Process, signal: Signal) {
    let init = children(Pid::from_raw(container.0.id() as i32))[0];
    kill(children(init)[0], signal).unwrap();
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task"));
    let lists: String = (threads.into_iter().flatten().flatten())
        .flat_map(|thread| std::fs::read_to_string(thread.path().join("children")))
        .collect();
    let pids = lists.split_whitespace();
    pids.map(|pid| Pid::from_raw(pid.parse().unwrap()))
        .collect()
}

/// A path below the directory into which `tests/e2e/install` installs.
pub fn tool(path: &str) -> PathBuf {
    let tools = std::env::var_os("E2E_TOOLS").unwrap_or("/var/cache/tailbound-e2e".into());
    Path::new(&tools).join(path)
}
