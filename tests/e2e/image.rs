//! The real Dockerfile, built with a stand-in for the Rust image.

use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use crate::images::{self, CHECKOUT, IMAGE, buildah};
use crate::support::{Run, Scratch, bounded_lines, lines, privileged};

const ARM64: &str = "tailbound:arm64";

/// Side by side, since the link of each takes only one core.
fn build_both() {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| images::build_tailbound(CHECKOUT.as_ref(), "arm64", ARM64));
            images::tailbound();
        })
    });
}

/// Checks what every image must be, and unpacks its files into `root/`.
fn unpack(image: &str, architecture: &str) -> Scratch {
    let inspected = buildah().args(["inspect", "--type=image", image]).ok();
    let described = &serde_json::from_str::<Value>(&inspected).unwrap()["OCIv1"];
    assert_eq!(described["architecture"], architecture);
    let config = &described["config"];
    assert_eq!(config["Entrypoint"], json!(["/tailbound"]));
    assert_eq!(config["User"], "65532:65532");
    for (label, value) in [
        ("title", env!("CARGO_PKG_NAME")),
        ("version", env!("CARGO_PKG_VERSION")),
        ("description", env!("CARGO_PKG_DESCRIPTION")),
    ] {
        assert_eq!(
            config["Labels"][format!("org.opencontainers.image.{label}")],
            value
        );
    }

    // The archive is not compressed, so a registry holds less than this.
    let archive = images::archive(image);
    let size = privileged(|| archive.metadata()).unwrap().len();
    println!("{architecture}: {size} bytes");
    assert!(size <= 6_000_000);

    let scratch = Scratch::new();
    let script = r#"mkdir -m 755 root && tar -xOf "$0" --wildcards --no-wildcards-match-slash '*.tar' | tar -xC root"#;
    let mut tar = Command::new("/bin/sh");
    tar.args(["-ec", script])
        .arg(archive)
        .current_dir(scratch.path(""))
        .ok();
    assert_eq!(scratch.list("root"), ["tailbound"]);
    scratch
}

#[test]
fn amd64_is_small_and_needs_no_other_file() {
    build_both();
    let scratch = unpack(IMAGE, "amd64");
    let mut alone = Command::new("chroot");
    alone
        .arg(scratch.path("root"))
        .args(["/tailbound", "bound", "--max-bytes=1Ki"]);
    assert_eq!(
        alone.feed(lines(0..1000)).stdout,
        bounded_lines(1000, 1024).as_bytes()
    );
}

#[test]
fn arm64_is_small_and_works_under_emulation() {
    build_both();
    let scratch = unpack(ARM64, "arm64");
    scratch.write("out/sealed/deploy.log", lines(0..1000));
    scratch.chmod("out/sealed", 0);
    scratch
        .sh("qemu-aarch64 root/tailbound once --strict --output-dirs out --max-bytes 1Ki")
        .ok();
    assert_eq!(
        scratch.read("out/sealed/deploy.log"),
        bounded_lines(1000, 1024)
    );
}

#[test]
fn a_change_of_source_compiles_no_dependency() {
    build_both();
    let scratch = Scratch::new();
    let files = ["Dockerfile", ".dockerignore", "Cargo.toml", "Cargo.lock"];
    // New to the layer cache in each run, yet older than anything that was compiled.
    let word = scratch.path("").display().to_string();
    scratch.write("src/lib.rs", format!("pub const WORD: &str = {word:?};"));
    scratch.write(
        "src/main.rs",
        r#"fn main() { print!("{}", tailbound::WORD) }"#,
    );
    scratch.sh("touch -d 2001-01-01 src/*").ok();
    let mut copy = Command::new("cp");
    privileged(|| {
        copy.args(["-p", "--parents", "src/config/presets/build.rs"])
            .args(files)
            .arg(scratch.path(""))
            .current_dir(CHECKOUT)
            .ok()
    });

    let log = images::build_tailbound(&scratch.path(""), "amd64", "tailbound:changed");
    let compiled: Vec<_> = log
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Compiling "))
        .collect();
    assert!(
        matches!(compiled[..], [only] if only.starts_with("tailbound ")),
        "{log}"
    );
    assert_eq!(
        unpack("tailbound:changed", "amd64")
            .sh("root/tailbound")
            .ok(),
        word
    );
    buildah().args(["rmi", "tailbound:changed"]).ok();
}
