//! The dearest work there is, under a container's memory limit.

use crate::support::*;

#[test]
fn large_documents_and_compactions_at_once_fit_in_40_mib() {
    let scratch = Scratch::new();
    let limit = MemoryLimit::new(40 << 20);
    let mut command = limit.tailbound(
        &scratch,
        "--output-dirs out --compact --sweep-interval 50ms",
    );
    let daemon = Daemon::start(&mut command).ready();
    heavy_files(&scratch, "new", 2, 24 << 20);
    scratch.sh("mv new/* out").ok();
    daemon.settle();
    for name in scratch.list("out") {
        assert!(
            scratch.stat(format!("out/{name}")).len() <= 1280 << 10,
            "{name}"
        );
    }
    let peak = daemon.process.figure("status", "VmHWM");
    println!("at most {peak} KiB");
    assert!(peak <= 40 << 10);
}
