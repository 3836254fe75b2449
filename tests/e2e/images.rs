//! Builds images with buildah, into a store below the target directory. Nothing is pulled.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::support::{Run, privileged};

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/fixtures");
/// The name that the shipped manifests use.
pub const IMAGE: &str = concat!("tailbound:", env!("CARGO_PKG_VERSION"));

/// A path below the directory that `tests/e2e/install` fills.
pub fn installed(relative: &str) -> PathBuf {
    Path::new(&std::env::var_os("E2E_TOOLS").expect("tests/e2e/run sets E2E_TOOLS")).join(relative)
}

/// Waits until no other process of the suite uses the store, and keeps it until this one ends.
fn store() -> PathBuf {
    static LOCK: OnceLock<File> = OnceLock::new();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("images");
    LOCK.get_or_init(|| {
        let file = privileged(|| File::create(path.with_extension("lock"))).unwrap();
        file.lock().unwrap();
        file
    });
    path
}

pub fn buildah() -> Command {
    let mut command = Command::new("buildah");
    command.args(["--storage-driver", "vfs"]);
    command.arg("--root").arg(store().join("root"));
    command.arg("--runroot").arg(store().join("run"));
    command
}

fn build(tag: &str) -> Command {
    let mut command = buildah();
    command.args(["build", "--pull-never", "--isolation=chroot"]);
    command.args(["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"]);
    command.arg("--cni-config-dir").arg(store().join("cni"));
    command.args(["--tag", tag]);
    command
}

/// Runs a fixture's `assemble` in an empty directory, which is then the context for its Dockerfile.
fn assemble(fixture: &str) -> PathBuf {
    let (source, context) = (Path::new(FIXTURES).join(fixture), store().join(fixture));
    privileged(|| {
        let _ = fs::remove_dir_all(&context);
        fs::create_dir_all(&context).unwrap();
        fs::copy(source.join("Dockerfile"), context.join("Dockerfile")).unwrap();
        let mut script = Command::new(source.join("assemble"));
        script.current_dir(&context).ok();
    });
    context
}

/// Builds the real Dockerfile in `context` with the stand-in builder, and returns the build's log.
pub fn build_tailbound(context: &Path, architecture: &str, tag: &str) -> String {
    static VENDOR: OnceLock<PathBuf> = OnceLock::new();
    let vendor = VENDOR.get_or_init(|| {
        build("builder")
            .arg("--layers")
            .arg(assemble("builder"))
            .ok();
        let vendor = store().join("vendor");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["vendor", "--locked", "--offline"]).arg(&vendor);
        privileged(|| cargo.current_dir(CHECKOUT).ok());
        vendor
    });
    let output = build(tag)
        .arg(format!("--platform=linux/{architecture}"))
        // Debian 12's buildah does not set this for a FROM line.
        .arg("--build-arg=BUILDPLATFORM=linux/amd64")
        // Two builds at once would each store the first steps, and a later one could take either.
        .arg(format!("--layers={}", architecture == "amd64"))
        .args(["--build-arg=BUILDER=builder", "--volume=/usr:/usr:ro"])
        .arg(format!(
            "--volume={}:/opt/rust:ro",
            installed("rust").display()
        ))
        .arg(format!("--volume={}:/vendor:ro", vendor.display()))
        .arg(context)
        .feed("");
    let log = crate::support::text(&[output.stdout, output.stderr].concat());
    assert!(output.status.success(), "{log}");
    log
}

/// Saves an image under the name that a pod would pull it by.
pub fn archive(image: &str) -> PathBuf {
    let path = store().join(image.replace(':', "-") + ".tar");
    let _ = privileged(|| fs::remove_file(&path));
    let destination = format!("docker-archive:{}:{image}", path.display());
    buildah().args(["push", image, &destination]).ok();
    path
}

/// The archive of this checkout's image, built once for all tests.
pub fn tailbound() -> &'static Path {
    static ARCHIVE: OnceLock<PathBuf> = OnceLock::new();
    ARCHIVE.get_or_init(|| {
        build_tailbound(CHECKOUT.as_ref(), "amd64", IMAGE);
        archive(IMAGE)
    })
}

/// The archives of every other image that the tests' pods name.
pub fn stand_ins() -> &'static [PathBuf] {
    static ARCHIVES: OnceLock<[PathBuf; 4]> = OnceLock::new();
    ARCHIVES.get_or_init(|| {
        let context = assemble("generator");
        [
            ("busybox:1.37", 0),
            ("generator:999", 999),
            ("generator:1000", 1000),
            ("generator:65534", 65534),
        ]
        .map(|(image, uid)| {
            let user = format!("--build-arg=UID={uid}");
            build(image).arg(user).arg(&context).ok();
            archive(image)
        })
    })
}
