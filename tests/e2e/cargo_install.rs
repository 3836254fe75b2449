//! `cargo install --locked` gives a binary that works with no checkout around it.

use std::process::Command;

use crate::images::CHECKOUT;
use crate::support::{Daemon, Run, Scratch, bounded_lines, lines, privileged};

/// `prepare` runs in the checkout and puts a source into the empty directory `$source`, which
/// `from` then names to Cargo. The source is gone before the binary is used.
fn install_and_use(prepare: &str, from: &str) {
    let scratch = Scratch::new();
    // The suite has only loopback, and `--offline` would refuse even a local git URL.
    // So the dependencies come from a directory.
    let script = format!(
        r#"umask 022
        source=$0/source
        mkdir "$source" "$0/home"
        cargo vendor --locked --offline "$CARGO_TARGET_DIR/vendor" >"$0/home/config.toml"
        {prepare}
        cd /
        CARGO_HOME=$0/home cargo install --locked --debug --root "$0" {from}
        rm -rf "$source" "$0/home""#
    );
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", &script]).arg(scratch.path(""));
    // Both ways of installing share their compiled dependencies.
    shell.env(
        "CARGO_TARGET_DIR",
        concat!(env!("CARGO_TARGET_TMPDIR"), "/install"),
    );
    // What is in question is which files get there. The image's tests build a release.
    shell.envs([
        ("CARGO_PROFILE_DEV_OPT_LEVEL", "0"),
        ("CARGO_PROFILE_DEV_DEBUG", "0"),
    ]);
    privileged(|| shell.current_dir(CHECKOUT).ok());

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
    // A repository of the files as they are now, committed or not.
    let prepare = r#"tar -c --exclude=./target --exclude=./.git . | tar -xC "$source" --no-same-owner
        cd "$source"
        git init --quiet
        git add .
        git -c user.name=test -c user.email= commit --quiet --message test"#;
    install_and_use(prepare, r#"--git "file://$source" tailbound"#);
}

#[test]
fn from_a_package() {
    let prepare = r#"rm -rf "$CARGO_TARGET_DIR/package"
        cargo package --locked --offline --allow-dirty --no-verify
        tar -xmf "$CARGO_TARGET_DIR"/package/*.crate -C "$source" --strip-components=1"#;
    install_and_use(prepare, r#"--path "$source""#);
}
