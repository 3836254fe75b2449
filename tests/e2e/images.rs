//! Builds the release and the images that pods need, with buildah. Nothing is pulled.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Run, privileged};

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/fixtures");
/// The name that the shipped manifests use.
pub const IMAGE: &str = concat!("tailbound:", env!("CARGO_PKG_VERSION"));

/// A path below the directory that `tests/e2e/install` fills.
pub fn installed(relative: &str) -> PathBuf {
    Path::new(&std::env::var_os("E2E_TOOLS").expect("tests/e2e/run sets E2E_TOOLS")).join(relative)
}

/// A directory that the first test to ask fills with `make`. Each test is a process of its own, so
/// the others wait on a lock.
fn built_once(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let all = std::env::var_os("E2E_BUILT").expect("tests/e2e/run sets E2E_BUILT");
    let directory = Path::new(&all).join(name);
    privileged(|| {
        let lock = File::create(directory.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        let done = directory.with_extension("done");
        if !done.exists() {
            let _ = fs::remove_dir_all(&directory);
            fs::create_dir(&directory).unwrap();
            make(&directory);
            File::create(done).unwrap();
        }
    });
    directory
}

/// Outlasts a run of the suite, so that a later one has the layers.
fn store() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("images")
}

/// A command in which buildah uses our store.
fn with_store(program: impl AsRef<Path>) -> Command {
    let settings = built_once("store", |directory| {
        let (root, run) = (store().join("root"), store().join("run"));
        let text = format!("[storage]\ndriver = 'vfs'\ngraphroot = {root:?}\nrunroot = {run:?}\n");
        fs::write(directory.join("storage.conf"), text).unwrap();
    });
    let mut command = Command::new(program.as_ref());
    command.env("CONTAINERS_STORAGE_CONF", settings.join("storage.conf"));
    command
}

pub fn buildah() -> Command {
    with_store("buildah")
}

/// The flags of `buildah build` that let it work in the suite's namespaces.
fn offline_flags() -> Vec<String> {
    vec![
        "--pull-never".into(),
        "--isolation=chroot".into(),
        "--ulimit=nofile=1024:1024".into(),
        "--ulimit=nproc=4096:4096".into(),
        format!("--cni-config-dir={}", store().join("cni").display()),
    ]
}

pub fn build(tag: &str) -> Command {
    let mut command = buildah();
    command.arg("build").args(offline_flags());
    command.args(["--tag", tag]);
    command
}

/// Runs a fixture's `assemble` in a new directory, which is then the context for its Dockerfile.
fn assemble(fixture: &str, parent: &Path, arguments: &[&str]) -> PathBuf {
    let (source, context) = (Path::new(FIXTURES).join(fixture), parent.join("context"));
    fs::create_dir(&context).unwrap();
    fs::copy(source.join("Dockerfile"), context.join("Dockerfile")).unwrap();
    let mut script = Command::new(source.join("assemble"));
    script.args(arguments).current_dir(&context).ok();
    context
}

/// The flags with which the real Dockerfile uses the stand-in for the Rust image.
pub fn builder_flags() -> Vec<String> {
    let vendor = store().join("vendor");
    built_once("builder", |directory| {
        let context = assemble("builder", directory, &[]);
        build("builder").arg("--layers").arg(context).ok();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["vendor", "--locked", "--offline"]).arg(&vendor);
        cargo.current_dir(CHECKOUT).ok();
    });
    vec![
        "--build-arg=BUILDER=builder".into(),
        "--volume=/usr:/usr:ro".into(),
        format!("--volume={}:/opt/rust:ro", installed("rust").display()),
        format!("--volume={}:/vendor:ro", vendor.display()),
    ]
}

/// The directory that `.ci/release` fills.
pub fn release() -> PathBuf {
    built_once("release", |directory| {
        let mut script = with_store(Path::new(CHECKOUT).join(".ci/release"));
        script.arg(directory).env("CARGO_NET_OFFLINE", "true");
        script.args(offline_flags()).args(builder_flags()).ok();
    })
}

/// Saves an image of the store under the name that a pod would pull it by.
fn save(image: &str, name: &str, directory: &Path) {
    let path = directory.join(name.replace(':', "-") + ".tar");
    let destination = format!("docker-archive:{}:{name}", path.display());
    buildah().args(["push", image, &destination]).ok();
}

fn archives_in(directory: &Path) -> Vec<PathBuf> {
    let entries = privileged(|| Vec::from_iter(fs::read_dir(directory).unwrap()));
    let paths = entries.into_iter().map(|entry| entry.unwrap().path());
    Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == "tar")))
}

/// The archives of the release's image, and of every other image that the tests' pods name.
pub fn for_pods() -> Vec<PathBuf> {
    let tailbound = built_once("tailbound", |directory| {
        release();
        save(&format!("{IMAGE}-amd64"), IMAGE, directory);
    });
    let stand_ins = built_once("stand-ins", |directory| {
        let context = assemble("generator", directory, &[]);
        for (image, stage) in [
            ("busybox:1.37", "busybox"),
            ("argocd:stand-in", "argocd"),
            ("kapp-controller:stand-in", "kapp-controller"),
            ("kustomize-controller:stand-in", "flux"),
        ] {
            build(image).args(["--target", stage]).arg(&context).ok();
            save(image, image, directory);
        }
    });
    [archives_in(&tailbound), archives_in(&stand_ins)].concat()
}

/// The archive of `tailbound:0.1.0`, built from git's history without optimisation.
pub fn first_release() -> Vec<PathBuf> {
    archives_in(&built_once("first-release", |directory| {
        let binary = installed("tailbound-0.1.0/bin/tailbound");
        let context = assemble("first-release", directory, &[binary.to_str().unwrap()]);
        build("tailbound:0.1.0").arg(context).ok();
        save("tailbound:0.1.0", "tailbound:0.1.0", directory);
    }))
}
