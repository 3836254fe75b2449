//! Output that passes through a pipe.

use std::io::{BufWriter, Write};

use crate::support::*;
use crate::{race, row};

/// 1 GB of a log in which nearly every line differs, and one in a hundred is an error.
pub fn write_log(scratch: &Scratch) {
    let mut file = BufWriter::new(std::fs::File::create(scratch.path("big.log")).unwrap());
    let (mut random, mut size) = (Random(1), 0);
    while size < 1_000_000_000 {
        let (id, node, millis) = (random.below(1 << 40), random.below(250), size / 1000);
        let time = format!(
            "{:02}:{:02}:{:02}.{:03}",
            millis / 3_600_000,
            millis / 60_000 % 60,
            millis / 1000 % 60,
            millis % 1000
        );
        let line = match random.below(100) {
            0 => format!(
                "E0101 {time} 1 sync.go:{node}] failed to sync pod/web-{id:x}: connection refused\n"
            ),
            1..30 => format!(
                "{time}: \x1b[32mok\x1b[0m: reconcile daemonset/agent (apps/v1) on node-{node}\n"
            ),
            30..60 => format!(
                "time={time} level=info msg=\"fetched\" revision={id:x} bytes={}\n",
                id % 99_991
            ),
            _ => format!(
                "I0101 {time} 1 watch.go:88] \"Event occurred\" \
                 object=\"default/web-{id:x}\" ip=10.0.{node}.7\n"
            ),
        };
        size += line.len();
        file.write_all(line.as_bytes()).unwrap();
    }
    file.flush().unwrap();
    privileged(nix::unistd::sync);
}

pub fn pipe() {
    let scratch = Scratch::new();
    write_log(&scratch);
    let commands = [
        "cat big.log | ./tailbound bound",
        "./tailbound exec -- cat big.log",
        "cat big.log | tail -c 1048576",
    ];
    let [bound, exec, tail] = race(7, commands.map(|command| scratch.sh(command)));
    row(
        "1 GB through a pipe",
        format!("`bound`: {bound:.0} ms; `exec`: {exec:.0} ms"),
        format!("`tail -c`: {tail:.0} ms"),
    );

    scratch.sh("truncate -s 240MB big.log").ok();
    let commands = [commands[0], commands[2]];
    let [bound, tail] = race(21, commands.map(|command| scratch.sh(command)));
    row(
        "240 MB through `cat` into `bound`",
        format!("{bound:.0} ms, {:.2} times the peer's time", bound / tail),
        format!("`tail -c`: {tail:.0} ms"),
    );
}

/// `true` stands in for kapp, so that the shim relays both streams and reports to a daemon.
pub fn shim() {
    let scratch = Scratch::new();
    scratch.tailbound("install bin --shim kapp").ok();
    scratch.sh("install -D /usr/bin/true real/kapp").ok();
    let daemon = scratch.daemon("--work-dirs work");
    let commands = ["bin/kapp", "real/kapp"].map(|program| {
        let mut command = scratch.command(scratch.path(program));
        command
            .env("PATH", "bin:real")
            .env("TAILBOUND_PRESET", "kapp-controller")
            .env("TAILBOUND_LISTEN", &daemon.address);
        command
    });
    let [shim, bare] = race(1000, commands);
    row(
        "Starting `true`",
        format!("through a shim: {shim:.2} ms"),
        format!("bare: {bare:.2} ms"),
    );
}
