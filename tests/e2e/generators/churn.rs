//! No harm: a healthy generator cannot tell that tailbound is evicting its clones.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use super::repo_server::{ARGO, ROOT, RepoServer, Repository, noise};
use crate::support::*;

/// Each has repositories of its own, which stands for Argo CD's lock on a repository.
const WORKERS: usize = 3;
const REPOSITORIES_EACH: usize = 4;
const RELEASES: usize = 3;

fn repository(scratch: &Scratch, number: usize) -> Repository {
    let (mut repository, mut random) = (Repository::new(scratch, number), Random(number as u64));
    for _ in 1..RELEASES {
        scratch.write(
            format!("{}/data", repository.origin()),
            noise(&mut random, 64 << 10),
        );
        repository.commit(scratch);
    }
    repository
}

/// The manifests of a seeded run of requests. Each must succeed, and leave every clone sealed.
fn work(scratch: &Scratch, repositories: &[Repository], seed: u64) -> Vec<String> {
    let (mut server, mut random) = (RepoServer::start(scratch), Random(seed));
    let request = |_| {
        let (repository, release) = (
            &repositories[random.below(repositories.len())],
            random.below(RELEASES),
        );
        let manifests = server
            .ask(&repository.render(release, ["kustomize", "helm"][random.below(2)]))
            .unwrap();
        assert!(manifests.contains(&repository.mark(release)), "{manifests}");
        for clone in repositories.iter().map(Repository::clone_path) {
            let mode = scratch
                .path(&clone)
                .metadata()
                .map(|stat| stat.mode() & 0o7777)
                .map_err(|error| error.kind());
            assert!(
                matches!(mode, Ok(0) | Err(ErrorKind::NotFound)),
                "{clone}: {mode:?}"
            );
        }
        manifests
    };
    (0..rounds(100, 1000)).map(request).collect()
}

fn churn(scratch: &Scratch, repositories: &[Repository]) -> Vec<String> {
    std::thread::scope(|scope| {
        let shares = repositories.chunks(REPOSITORIES_EACH).zip(0..);
        let workers: Vec<_> = shares
            .map(|(share, seed)| scope.spawn(move || work(scratch, share, seed)))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    })
}

fn allocated(scratch: &Scratch) -> usize {
    let usage = privileged(|| {
        std::process::Command::new("du")
            .arg("-sB1")
            .arg(scratch.path(ROOT))
            .ok()
    });
    usage.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn manifests_are_the_same_with_and_without_eviction() {
    let scratch = Scratch::new();
    let repositories: Vec<_> = (0..WORKERS * REPOSITORIES_EACH)
        .map(|number| repository(&scratch, number))
        .collect();
    let alone = churn(&scratch, &repositories);
    let budget = allocated(&scratch) / 3;

    let daemon =
        Daemon::start(&mut scratch.tailbound(&format!("{ARGO} --cache-max-bytes {budget}")))
            .ready();
    let tended = churn(&scratch, &repositories);
    let evictions = daemon.metric("repairs_total{kind=\"eviction\"}");
    println!("{} requests, {evictions} evictions", tended.len());
    assert_eq!(tended, alone);
    assert!(
        evictions >= repositories.len() as f64,
        "only {evictions} evictions"
    );

    daemon.settle();
    for kind in ["clone", "git", "stale", "permissions"] {
        assert_eq!(
            daemon.metric(&format!("repairs_total{{kind=\"{kind}\"}}")),
            0.0,
            "{kind}"
        );
    }
    assert_eq!(daemon.status()["findings"], serde_json::json!([]));
    assert_eq!(scratch.mode(ROOT), 0o300);
    // A clone can grow between its last measurement and its seal.
    let left = allocated(&scratch);
    println!("{left} bytes are left, with a budget of {budget}");
    assert!(left <= budget * 3 / 2);
}
