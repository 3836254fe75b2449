//! A real etcd and kube-apiserver on loopback, with no nodes.

#![allow(dead_code, reason = "each test uses a part")]

use std::fs::File;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Process, Run, Scratch, until};

/// The servers run unprivileged and are killed on drop. As with any [`Scratch`], the thread
/// that starts them does its file work as the unprivileged user from then on.
pub struct Cluster {
    // Fields drop in this order: the servers end before their files go.
    api_server: Process,
    etcd: Process,
    files: Scratch,
}

impl Cluster {
    /// Starts both servers at their defaults and waits until the `default` namespace exists.
    pub fn start() -> Cluster {
        Cluster::with_etcd_flags(&[])
    }

    /// The same with more flags for etcd, such as `--max-request-bytes=524288`.
    pub fn with_etcd_flags(flags: &[&str]) -> Cluster {
        let files = Scratch::new();
        let [client, peer, secure] = free_ports();
        let (client, peer) = (
            format!("http://127.0.0.1:{client}"),
            format!("http://127.0.0.1:{peer}"),
        );
        let etcd = logged(&files, "etcd")
            .args(["--data-dir=etcd", "--name=only"])
            .arg(format!("--listen-client-urls={client}"))
            .arg(format!("--advertise-client-urls={client}"))
            .arg(format!("--listen-peer-urls={peer}"))
            .arg(format!("--initial-advertise-peer-urls={peer}"))
            .arg(format!("--initial-cluster=only={peer}"))
            .args(flags)
            .start();

        files.sh("openssl genrsa -out accounts.key 2048").ok();
        files.write("tokens.csv", "test-token,admin,1,system:masters\n");
        files.write("kubeconfig", kubeconfig(secure));
        let api_server = logged(&files, "kube-apiserver")
            .arg(format!("--etcd-servers={client}"))
            .arg(format!("--secure-port={secure}"))
            .args([
                "--cert-dir=certs",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--service-account-key-file=accounts.key",
                "--service-account-signing-key-file=accounts.key",
                "--service-account-issuer=https://localhost",
                "--token-auth-file=tokens.csv",
                // No controller manager runs to give each namespace its service account.
                "--disable-admission-plugins=ServiceAccount",
            ])
            .start();

        let mut cluster = Cluster {
            api_server,
            etcd,
            files,
        };
        until("the API server is ready", || {
            assert!(cluster.running(), "a server ended");
            cluster.answers("/readyz") && cluster.answers("/api/v1/namespaces/default")
        });
        cluster
    }

    /// An unprivileged `kubectl` with every right on this cluster.
    pub fn kubectl(&self) -> Command {
        let mut command = self.files.command("kubectl");
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// For `KUBECONFIG`, where another program starts `kubectl`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.files.path("kubeconfig")
    }

    pub fn etcd_log(&self) -> PathBuf {
        self.files.path("etcd.log")
    }

    pub fn api_server_log(&self) -> PathBuf {
        self.files.path("kube-apiserver.log")
    }

    fn running(&mut self) -> bool {
        [&mut self.etcd, &mut self.api_server]
            .iter_mut()
            .all(|server| server.0.try_wait().unwrap().is_none())
    }

    fn answers(&self, path: &str) -> bool {
        let output = self.kubectl().args(["get", "--raw", path]).feed("");
        output.status.success()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for path in [self.etcd_log(), self.api_server_log()] {
                let log = std::fs::read_to_string(&path).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                let last = lines[lines.len().saturating_sub(10)..].join("\n");
                eprintln!("--- {}\n{last}", path.display());
            }
        }
    }
}

/// Distinct ports that nothing listens on.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

/// A command whose output goes to `<program>.log`.
pub fn logged(files: &Scratch, program: &str) -> Command {
    let log = File::create(files.path(format!("{program}.log"))).unwrap();
    let mut command = files.command(program);
    command.stdout(log.try_clone().unwrap()).stderr(log);
    command
}

fn kubeconfig(port: u16) -> String {
    serde_json::json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "users": [{"name": "admin", "user": {"token": "test-token"}}],
        "clusters": [{"name": "test", "cluster": {
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority": "certs/apiserver.crt",
        }}],
    })
    .to_string()
}
