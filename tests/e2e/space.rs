//! The real repo-server on a volume that is too small for its repositories.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use crate::argocd::harness::*;
use crate::faults::{Mount, as_root};
use crate::support::git_faults::Needs;
use crate::support::*;

const REPOSITORIES: usize = 24;
const WORKERS: usize = 2;

/// Root sees past a seal.
fn du(argo: &Argo, path: &str) -> f64 {
    let mut du = std::process::Command::new("du");
    du.arg("-sB1").arg(argo.scratch.path(path));
    let usage = privileged(|| du.ok());
    usage.split_whitespace().next().unwrap().parse().unwrap()
}

fn app(argo: &Argo, number: usize, needs: Needs, kib: usize) -> App {
    let mut app = App::new(argo, &format!("app-{number}"), needs);
    let mut random = Random(number as u64);
    for part in 0..8 {
        let path = format!("data-{}/{part}", part % 3);
        (app.origin).write(&argo.scratch, &path, noise(&mut random, kib << 7));
    }
    app.release(argo);
    app
}

#[test]
fn clones_are_counted_as_du_does_and_orphans_go_by_age() {
    for (version, budget) in VERSIONS
        .into_iter()
        .zip(["--shims=false", "--shims=false --cache-max-bytes 1Gi"])
    {
        let mut argo = Argo::new(version).started();
        let sidecar = argo.sidecar(budget);
        let kinds = [Needs::Nothing, Needs::Shallow, Needs::Submodule].into_iter();
        let mut apps = Vec::from_iter((0..).zip(kinds).map(|(n, it)| app(&argo, n, it, 1024)));
        let assert_counted = |argo: &Argo, sidecar: &Daemon, apps: &[App]| {
            sidecar.settle();
            let clones = &sidecar.status()["directories"][1];
            for app in apps {
                let mut entries = clones["entries"].as_array().unwrap().iter();
                let entry = entries
                    .find(|it| it["repository"] == app.origin.url)
                    .unwrap();
                let clone = argo.clone_of(&app.origin);
                let ratio = entry["bytes"].as_f64().unwrap() / du(argo, &clone);
                println!("{version}: {ratio:.3} of du");
                assert!((0.95..1.05).contains(&ratio), "{entry}");
                assert_eq!(argo.scratch.mode(&clone), 0);
            }
            let ratio = clones["bytes"].as_f64().unwrap() / du(argo, CLONES);
            assert!((0.95..1.05).contains(&ratio), "{clones}");
            assert_eq!(sidecar.metric("repairs_total{kind=\"clone\"}"), 0.0);
        };
        apps.iter().for_each(|app| app.render(&argo).unwrap());
        assert_counted(&argo, &sidecar, &apps);
        let grown = noise(&mut Random(9), 1 << 20);
        apps[0].origin.write(&argo.scratch, "new/data", grown);
        apps[0].release(&argo);
        apps[0].render(&argo).unwrap();
        assert_counted(&argo, &sidecar, &apps);
        drop(sidecar);
        assert_counted(&argo, &argo.sidecar(budget), &apps);

        let chart = Charts::serve(&argo.scratch).publish(&argo.scratch, "web");
        argo.render(&chart).unwrap();
        argo.restart();
        let _sidecar = argo.sidecar("--cache-max-age 2s --sweep-interval 200ms");
        apps[0].render(&argo).unwrap();
        let used = argo.clone_of(&apps[0].origin);
        until("only the clone in use is left", || {
            apps[0].render(&argo).unwrap();
            let mut entries = argo.entries().into_iter();
            entries.all(|name| used.ends_with(&name) || name == ".tailbound-clones")
        });
    }
}

/// As docs/argocd.md recommends for a volume with a size of its own.
#[test]
fn requests_on_a_third_of_the_space_meet_no_enospc() {
    on_a_third_of_the_space(rounds(200, 1000), |_| "--min-free 50%".into());
}

/// As it recommends for an emptyDir on the node's disk.
#[test]
fn a_budget_of_half_the_volume_keeps_it_from_filling() {
    on_a_third_of_the_space(rounds(100, 1000), |size| {
        format!("--cache-max-bytes {}", size / 2)
    });
}

/// The sidecar is killed and started again halfway. `settings` is given the volume's size.
fn on_a_third_of_the_space(requests: usize, settings: fn(u64) -> String) {
    let mut argo = Argo::new(NEWEST).started();
    let sizes = (0..REPOSITORIES).map(|number| (number, 256 + 128 * (number % 5)));
    let apps = Vec::from_iter(sizes.map(|(n, kib)| app(&argo, n, Needs::Nothing, kib)));
    apps.iter().for_each(|app| app.render(&argo).unwrap());
    let size = du(&argo, CLONES) as u64 / 3;
    argo.kill();
    let _volume = Mount(argo.scratch.path("tmp"));
    let options = format!("size={size},uid={USER},gid={USER}");
    as_root(
        &argo.scratch,
        &format!("mount -t tmpfs -o {options} tmpfs tmp"),
    );
    argo.restart();

    let (begun, settings) = (
        AtomicUsize::new(0),
        settings(size) + " --cache-max-age 7d --shims=false",
    );
    let mut sidecar = argo.sidecar(&settings);
    let (mut evictions, mut least_free) = (0.0, u64::MAX);
    let evicted = |sidecar: &Daemon| sidecar.metric("repairs_total{kind=\"eviction\"}");
    let failures: Vec<String> = std::thread::scope(|scope| {
        let work = |seed: usize| {
            let (client, apps, begun) = (argo.client(), &apps, &begun);
            scope.spawn(move || {
                let (mut random, mut failures) = (Random(seed as u64), Vec::new());
                while begun.fetch_add(1, SeqCst) < requests {
                    let app = &apps[random.below(apps.len())];
                    match client.render(&app.source) {
                        Ok(manifests) if manifests.contains(&app.origin.mark()) => {}
                        other => failures.push(format!("{other:?}")),
                    }
                }
                failures
            })
        };
        let workers = Vec::from_iter((0..WORKERS).map(work));
        let mut has_restarted = false;
        while !workers.iter().all(|it| it.is_finished()) {
            let volume = nix::sys::statvfs::statvfs(&argo.scratch.path("tmp")).unwrap();
            least_free = least_free.min(volume.blocks_available() * volume.fragment_size());
            if begun.load(SeqCst) > requests / 2 && !has_restarted {
                evictions += evicted(&sidecar);
                sidecar.process.0.kill().unwrap();
                (sidecar, has_restarted) = (argo.sidecar(&settings), true);
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        workers
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    sidecar.settle();
    evictions += evicted(&sidecar);
    println!("{evictions} evictions; at least {least_free} of {size} bytes were free");
    assert_eq!(failures, [""; 0]);
    assert!(!argo.log().to_lowercase().contains("no space left"));
    assert!(
        evictions > requests as f64 / 3.0,
        "the volume was not too small"
    );
    assert_eq!(sidecar.status()["findings"], json!([]));
}
