//! Kills, hostile volumes and exhausted limits. Root sets each up, and tailbound runs unprivileged.

mod abilities;
mod archive;
mod filesystems;
mod full;
mod kills;
mod memory;
mod mounts;
mod namespaces;
mod owners;
mod removal;
mod space;

use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const FILESYSTEMS: [&str; 3] = ["tmpfs", "ext4", "xfs"];

/// Runs a script in the scratch directory. What it mounts or configures must not reach the host.
#[track_caller]
pub fn as_root(scratch: &Scratch, script: &str) {
    for kind in ["mnt", "net"] {
        let namespace =
            |pid: &str| privileged(|| std::fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok());
        assert_ne!(
            namespace("self"),
            namespace("1"),
            "start the suite with tests/e2e/run"
        );
    }
    Command::new("/bin/sh")
        .args(["-ec", script])
        .current_dir(scratch.path(""))
        .ok();
}

/// Unmounted when the test ends.
pub struct Mount(pub PathBuf);

impl Mount {
    /// An empty filesystem of the unprivileged user's.
    fn new(scratch: &Scratch, filesystem: &str, at: &str) -> Mount {
        assert!(
            filesystem == "tmpfs" || rounds(0, 1) == 1,
            "a loop device needs LONG_TESTS=1"
        );
        let script = match filesystem {
            "ext4" => {
                "truncate -s 64M image; mkfs.ext4 -q -b 4096 -m 0 -N 512 image; mount -o loop image"
            }
            "xfs" => "truncate -s 300M image; mkfs.xfs -q -i maxpct=1 image; mount -o loop image",
            "btrfs" => "truncate -s 300M image; mkfs.btrfs -q image; mount -o loop image",
            _ => "mount -t tmpfs -o size=64M,nr_inodes=512 tmpfs",
        };
        let mount = Mount(scratch.mkdir(at));
        as_root(
            scratch,
            &format!("{script} {at}; rm -rf image {at}/lost+found; chown {USER}:{USER} {at}"),
        );
        mount
    }

    fn bind(scratch: &Scratch, from: &str, at: &str) -> Mount {
        as_root(scratch, &format!("mount --bind {from} {at}"));
        Mount(scratch.path(at))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).output();
    }
}

/// Runs `case` once for each filesystem, which is mounted at `volume`. Those on loop devices
/// run only with `LONG_TESTS=1`.
fn on_each_filesystem(mut case: impl FnMut(&Scratch, &str)) {
    for filesystem in &FILESYSTEMS[..rounds(1, 3)] {
        println!("on {filesystem}");
        let scratch = Scratch::new();
        let _volume = Mount::new(&scratch, filesystem, "volume");
        case(&scratch, filesystem);
    }
}

/// Requires that these are the open findings, by the end of their path, each logged once.
#[track_caller]
fn assert_logged_once(daemon: &mut Daemon, reason: &str, paths: &[&str]) {
    (0..3).for_each(|_| daemon.settle());
    let status = daemon.status();
    assert_eq!(
        status["findings"].as_array().unwrap().len(),
        paths.len(),
        "{status:#}"
    );
    assert_eq!(
        daemon.metric(&format!("findings{{reason=\"{reason}\"}}")),
        paths.len() as f64,
        "{status:#}"
    );
    assert_eq!(
        daemon.metric(&format!("errors_total{{reason=\"{reason}\"}}")),
        paths.len() as f64
    );
    daemon.process.signal(nix::sys::signal::Signal::SIGTERM);
    assert!(daemon.process.ended().success());
    until("the log is complete", || {
        daemon
            .log()
            .iter()
            .any(|line| line["message"] == "stopping")
    });
    let logged = with_reason(&daemon.log().into(), reason);
    for path in paths {
        let about: Vec<_> = logged
            .iter()
            .filter(|line| line["path"].as_str().unwrap().ends_with(path))
            .collect();
        assert!(
            about.len() == 1 && about[0]["cure"].is_string(),
            "{path}: {logged:#?}"
        );
    }
}
