//! `cargo install --locked` gives a binary that works with no checkout around it.

use std::process::Command;

use crate::images::CHECKOUT;
use crate::support::{Daemon, Run, Scratch, bounded_lines, lines, privileged};

/// Runs `script` with `$0` an empty directory, where it must leave `bin/tailbound`.
fn install_and_use(script: &str) {
    let scratch = Scratch::new();
    privileged(|| {
        // Both ways of installing share their compiled dependencies.
        let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/install");
        Command::new("/bin/sh")
            .args(["-ec", &format!("umask 022\n{script}")])
            .arg(scratch.path(""))
            .current_dir(CHECKOUT)
            .env("CARGO_TARGET_DIR", target)
            .ok();
    });

    scratch.write("out/sealed/deploy.log", lines(0..1000));
    scratch.chmod("out/sealed", 0);
    let mut installed = scratch.command(scratch.path("bin/tailbound"));
    let daemon = Daemon::start(installed.args(["--output-dirs=out", "--max-bytes=1Ki"])).ready();
    assert_eq!(scratch.mode("out/sealed"), 0o700);
    assert_eq!(
        scratch.read("out/sealed/deploy.log"),
        bounded_lines(1000, 1024)
    );
    assert_eq!(daemon.metric("truncations_total"), 1.0);
}

#[test]
fn from_a_git_url() {
    // A repository of the files as they are now, committed or not. The suite has no network but
    // loopback, and `--offline` would refuse even this URL, so the crates come from a directory.
    install_and_use(
        r#"mkdir "$0/repository" "$0/cargo"
        git ls-files -z --cached --others --exclude-standard |
            tar -c --null --ignore-failed-read -T - | tar -x --no-same-owner -C "$0/repository"
        cargo vendor --locked --offline "$CARGO_TARGET_DIR/vendor" >"$0/cargo/config.toml"
        cd "$0/repository"
        git init -q && git add . && git -c user.name=test -c user.email= commit -qm test
        cd /
        CARGO_HOME="$0/cargo" cargo install --locked --root "$0" --git "file://$0/repository" tailbound
        rm -rf "$0/repository" "$0/cargo""#,
    );
}

#[test]
fn from_a_package() {
    install_and_use(concat!(
        r#"cargo package --locked --offline --allow-dirty --no-verify
        crate=tailbound-"#,
        env!("CARGO_PKG_VERSION"),
        r#"
        mkdir "$0/cargo"
        cargo vendor --locked --offline "$CARGO_TARGET_DIR/vendor" >"$0/cargo/config.toml"
        tar -xmf "$CARGO_TARGET_DIR/package/$crate.crate" -C "$0"
        cd /
        CARGO_HOME="$0/cargo" cargo install --locked --root "$0" --path "$0/$crate"
        rm -rf "$0/$crate" "$0/cargo""#
    ));
}
