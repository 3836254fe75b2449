//! What `.ci/release` makes from the real Dockerfile, with a stand-in for the Rust image.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::images::{self, CHECKOUT, buildah};
use crate::node::list;
use crate::support::{Run, Scratch, bounded_lines, lines, privileged, text};

const NAME: &str = concat!("tailbound-", env!("CARGO_PKG_VERSION"));

/// A copy of the release, with its OCI archive unpacked into `image/`.
fn release() -> Scratch {
    let (release, scratch) = (images::release(), Scratch::new());
    let script = r#"cp "$0"/* . && mkdir image && tar -xf ./*.oci.tar -C image && chmod -R a+rX ."#;
    let mut copy = Command::new("/bin/sh");
    copy.args(["-ec", script]).arg(release);
    copy.current_dir(scratch.path("")).ok();
    scratch
}

/// The file of the archive that a descriptor names.
fn blob(descriptor: &Value) -> String {
    let digest = descriptor["digest"].as_str().unwrap();
    format!("image/blobs/{}", digest.replace(':', "/"))
}

/// Checks what every image must be, and unpacks its files into `root/`.
fn unpack(architecture: &str) -> Scratch {
    let scratch = release();
    let read = |path: &str| serde_json::from_str::<Value>(&scratch.read(path)).unwrap();
    let index = read(&blob(&read("image/index.json")["manifests"][0]));
    let mut images = list(&index["manifests"]).iter();
    let image = images.find(|image| image["platform"]["architecture"] == architecture);
    let manifest = read(&blob(image.unwrap()));
    let described = read(&blob(&manifest["config"]));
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

    scratch.mkdir("root");
    for layer in list(&manifest["layers"]) {
        scratch.sh(&format!("tar -xf {} -C root", blob(layer))).ok();
    }
    assert_eq!(scratch.list("root"), ["tailbound"]);
    let compare = format!("cmp root/tailbound {NAME}-linux-{architecture}");
    scratch.sh(&compare).ok();
    let size = scratch.stat("root/tailbound").len();
    println!("{architecture}: {size} bytes");
    assert!(size <= 6_000_000);
    scratch
}

#[test]
fn amd64_is_small_and_needs_no_other_file() {
    let scratch = unpack("amd64");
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
    let scratch = unpack("arm64");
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
fn a_release_has_checksums_and_an_sbom_of_what_is_linked() {
    let scratch = release();
    let checked = scratch.sh("sha256sum --check SHA256SUMS").ok();
    let files = ["-linux-amd64", "-linux-arm64", ".cdx.json", ".oci.tar"];
    assert_eq!(
        BTreeSet::from_iter(checked.lines().map(str::to_owned)),
        BTreeSet::from(files.map(|file| format!("{NAME}{file}: OK")))
    );

    let sbom: Value = serde_json::from_str(&scratch.read(format!("{NAME}.cdx.json"))).unwrap();
    let components = list(&sbom["components"]);
    let has = |name: &str| components.iter().any(|it| it["name"] == name);
    assert!(has("tokio") && has("zstd-sys") && has("glibc") && has("rust-std"));
    assert!(!has("proptest") && !has("serde_derive"));
    let lock = privileged(|| std::fs::read_to_string(format!("{CHECKOUT}/Cargo.lock"))).unwrap();
    for component in components {
        let entry = format!(
            "name = {}\nversion = {}\n",
            component["name"], component["version"]
        );
        let is_crate = component["purl"]
            .as_str()
            .unwrap()
            .starts_with("pkg:cargo/");
        assert_eq!(lock.contains(&entry), is_crate, "{component}");
    }
}

#[test]
fn a_change_of_source_compiles_no_dependency() {
    images::release();
    let scratch = Scratch::new();
    let files = "Dockerfile .dockerignore Cargo.toml Cargo.lock build.rs src/layout.ld";
    // New to the layer cache in each run, yet older than anything that was compiled.
    let word = scratch.path("").display().to_string();
    scratch.write("src/lib.rs", format!("pub const WORD: &str = {word:?};"));
    scratch.write(
        "src/main.rs",
        r#"fn main() { print!("{}", tailbound::WORD) }"#,
    );
    scratch.sh("touch -d 2001-01-01 src/*").ok();
    let mut copy = Command::new("cp");
    copy.args(["-p", "--parents"]).args(files.split(' '));
    copy.arg(scratch.path("")).current_dir(CHECKOUT).ok();

    let output = images::build("tailbound:changed")
        .args(images::builder_flags())
        .args(["--layers", "--platform=linux/amd64"])
        .arg("--build-arg=BUILDPLATFORM=linux/amd64")
        .arg(format!("--output=type=local,dest={word}root"))
        .arg(scratch.path(""))
        .feed("");
    let log = text(&[output.stdout, output.stderr].concat());
    let compiled: Vec<_> = log
        .lines()
        .filter_map(|line| line.trim().strip_prefix("Compiling "))
        .collect();
    assert!(
        output.status.success() && matches!(compiled[..], [only] if only.starts_with("tailbound ")),
        "{log}"
    );
    let mut built = Command::new(scratch.path("root/tailbound"));
    assert_eq!(privileged(|| built.ok()), word);
    buildah().args(["rmi", "tailbound:changed"]).ok();
}
