//! The archive beside logrotate with `copytruncate` and `compress`, on a real API server's log.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::row;
use crate::support::*;

const LINES: usize = 2_000_000;
const BYTES_PER_SECOND: f64 = 50e6;
/// The log is repeated to make up the lines. Neither compressor looks back so far.
const SAMPLE: usize = 4 << 20;

/// Runs in namespaces of its own, with nothing but loopback.
const SERVERS: &str = r#"
ip link set lo up
PATH=$TOOLS/conda/bin:$PATH
openssl genrsa -out key 2048 2>/dev/null
etcd --data-dir etcd >etcd.log 2>&1 &
: >sample
kube-apiserver -v=6 --etcd-servers http://127.0.0.1:2379 --cert-dir certs \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --service-account-key-file key --service-account-signing-key-file key \
    --service-account-issuer https://localhost --token-auth-file tokens >sample 2>&1 &
server=$!
n=0
while [ "$(wc -c <sample)" -lt "$SAMPLE" ]; do
    kill -0 $server
    n=$((n + 1))
    seq -f "{apiVersion: v1, kind: ConfigMap, metadata: {name: app-$n-%g}}" 200 | sed 'a ---' |
        kubectl --server https://127.0.0.1:6443 --token test \
            --certificate-authority certs/apiserver.crt apply -f - >/dev/null 2>&1 || sleep 0.5
done"#;

fn real_log(scratch: &Scratch) -> String {
    scratch.write("tokens", "test,admin,1,system:masters\n");
    let tools = std::env::var("E2E_TOOLS").unwrap_or("/var/cache/tailbound-e2e".into());
    scratch
        .command("unshare")
        .args(["--map-root-user", "--net", "--pid", "--kill-child"])
        .args(["sh", "-ec", SERVERS])
        .envs([("TOOLS", tools), ("SAMPLE", SAMPLE.to_string())])
        .ok();
    let sample = scratch.read("sample");
    let lines = sample.lines().cycle().take(LINES);
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// The processor time of all children that have ended.
fn processor_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
}

/// Writes a line at a time, and keeps to the pace.
fn write_paced(mut file: File, log: &str) {
    let (start, mut written) = (Instant::now(), 0);
    for line in log.split_inclusive('\n') {
        file.write_all(line.as_bytes()).unwrap();
        written += line.len();
        let due = Duration::from_secs_f64(written as f64 / BYTES_PER_SECOND);
        let ahead = due.saturating_sub(start.elapsed());
        if ahead > Duration::from_millis(1) {
            std::thread::sleep(ahead);
        }
    }
}

/// Writes `dir/a.log` while `meanwhile` runs each second. Returns the most space, in MiB, that the
/// log and an uncompressed copy of it took.
fn write_log(scratch: &Scratch, dir: &str, log: &str, meanwhile: impl Fn()) -> f64 {
    let path = scratch.write(format!("{dir}/a.log"), "");
    let file = OpenOptions::new().append(true).open(&path).unwrap();
    let paths = [path.clone(), path.with_extension("log.1")];
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let peak = scope.spawn(|| {
            let mut peak = 0;
            while !is_done.load(Relaxed) {
                let files = paths.iter().filter_map(|path| path.metadata().ok());
                peak = peak.max(files.map(|file| file.blocks() * 512).sum());
                std::thread::sleep(Duration::from_millis(2));
            }
            peak
        });
        let writer = scope.spawn(|| write_paced(file, log));
        while !writer.is_finished() {
            std::thread::sleep(Duration::from_secs(1));
            meanwhile();
        }
        is_done.store(true, Relaxed);
        peak.join().unwrap() as f64 / f64::from(1 << 20)
    })
}

pub fn archive() {
    let scratch = Scratch::new();
    let log = real_log(&scratch);
    let number = |script: &str| -> f64 { scratch.sh(script).ok().trim().parse().unwrap() };
    let per_gigabyte = |before: f64| (processor_seconds() - before) / log.len() as f64 * 1e9;

    let before = processor_seconds();
    let daemon = scratch.daemon("--output-dirs ours --archive-dir archive");
    let our_peak = write_log(&scratch, "ours", &log, || {});
    daemon.settle();
    drop(daemon);
    let our_time = per_gigabyte(before);
    let mut cat = scratch.tailbound("cat --archive-dir archive ours/a.log");
    let kept = cat.ok();
    let our_loss = LINES - kept.lines().count();
    assert!(our_loss > 0 || kept == log);

    let rules = "{\n copytruncate\n compress\n rotate 1000\n}\n";
    let path = scratch.path("peer/a.log");
    scratch.write("logrotate.conf", format!("{} {rules}", path.display()));
    let rotate = || {
        let command = "exec /usr/sbin/logrotate --force --state state logrotate.conf";
        scratch.sh(command).ok();
    };
    let before = processor_seconds();
    let peer_peak = write_log(&scratch, "peer", &log, rotate);
    rotate();
    let peer_time = per_gigabyte(before);
    let peer_loss = LINES as f64 - number("zcat peer/*.gz | wc -l");

    // Each for the text that it holds: logrotate has lost some, and our tail is not in the archive.
    let our_size = number("cat archive/*/* | wc -c") / number("zstdcat archive/*/*.zst | wc -c");
    let peer_size = number("cat peer/*.gz | wc -c") / number("zcat peer/*.gz | wc -c");
    row(
        &format!(
            "Lines lost with an archive, of 2,000,000 ({} MB) at 50 MB/s",
            log.len() / 1_000_000
        ),
        our_loss.to_string(),
        format!("logrotate each second: {peer_loss}"),
    );
    row(
        "Processor time to archive 1 GB",
        format!("{our_time:.1} s"),
        format!("logrotate: {peer_time:.1} s"),
    );
    row(
        "Size of the archive",
        format!("{:.2}% of the text", our_size * 100.0),
        format!("gzip: {:.2}%", peer_size * 100.0),
    );
    row(
        "Peak space of the log itself",
        format!("{our_peak:.1} MiB"),
        format!("logrotate: {peer_peak:.0} MiB"),
    );
}
