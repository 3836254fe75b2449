//! No harm: under concurrent requests, evictions, kills and an outage, Argo CD renders what it
//! does without tailbound.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::harness::*;
use crate::support::git_faults::Needs;
use crate::support::*;

const WORKERS: u64 = 4;

/// Every kind of source. Most come in two releases, which take turns in one clone.
fn sources(argo: &Argo) -> Vec<Source> {
    let scratch = &argo.scratch;
    let mut random = Random(1);
    let mut sources = Vec::new();
    for (name, needs, paths) in [
        ("tools", Needs::Nothing, &["plain", "overlay", "chart"][..]),
        ("edited", Needs::Nothing, &["overlay"]),
        ("shallow", Needs::Shallow, &["chart"]),
        ("nested", Needs::Submodule, &["lib"]),
        ("private", Needs::Nothing, &["overlay"]),
    ] {
        let mut app = App::new(argo, name, needs);
        app.origin
            .write(scratch, "data", noise(&mut random, 256 << 10));
        app.release(argo);
        match name {
            "edited" => app.source.name_prefix = Some("edited-".into()),
            "private" => app.make_private(argo),
            _ => {}
        }
        for revision in &app.origin.revisions[1..] {
            sources.extend(paths.iter().map(|&path| Source {
                path: path.into(),
                revision: revision.clone(),
                ..app.source.clone()
            }));
        }
    }
    let chart = Charts::serve(scratch).publish(scratch, "web");
    let with_values = Source {
        values_from: Some(sources[0].url.clone()),
        ..chart.clone()
    };
    sources.extend([chart, with_values]);
    sources
}

fn allocated(argo: &Argo) -> usize {
    let mut du = std::process::Command::new("du");
    du.arg("-sB1").arg(argo.scratch.path(CLONES));
    let usage = privileged(|| du.ok());
    usage.split_whitespace().next().unwrap().parse().unwrap()
}

/// A time in which requests may fail. The count is odd while it lasts.
#[derive(Default)]
struct Disturbance(AtomicUsize);

impl Disturbance {
    fn during(&self, work: impl FnOnce()) {
        self.0.fetch_add(1, SeqCst);
        work();
        self.0.fetch_add(1, SeqCst);
    }

    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }

    fn was_since(&self, count: usize) -> bool {
        count % 2 == 1 || self.count() != count
    }
}

#[derive(Default)]
struct Load {
    /// Each source, with what Argo CD alone renders.
    cases: Vec<(Source, String)>,
    restart: Disturbance,
    outage: Disturbance,
    rendered: AtomicUsize,
    is_over: AtomicBool,
}

/// Ends the load even if an assertion fails.
struct End<'a>(&'a Load);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

impl Load {
    fn work(&self, client: Client, mut random: Random) {
        let _end = End(self);
        while !self.is_over.load(SeqCst) {
            let (source, expected) = &self.cases[random.below(self.cases.len())];
            let (restarts, outages) = (self.restart.count(), self.outage.count());
            match client.render(source) {
                Err(_) if self.restart.was_since(restarts) => {
                    until("it has restarted", || self.restart.count() % 2 == 0);
                }
                Err(_) if self.outage.was_since(outages) && !source.password.is_empty() => {}
                rendered => {
                    assert_eq!(rendered.as_ref(), Ok(expected), "{source:?}");
                    self.rendered.fetch_add(1, SeqCst);
                }
            }
        }
    }

    fn await_renders(&self, count: usize) {
        let goal = self.rendered.load(SeqCst) + count;
        until("more is rendered", || {
            self.rendered.load(SeqCst) >= goal || self.is_over.load(SeqCst)
        });
    }
}

#[test]
fn manifests_are_the_same_with_and_without_tailbound() {
    VERSIONS.into_iter().for_each(churn);
}

fn churn(version: &'static str) {
    let argo = Argo::new(version).started();
    let case = |source: Source| (source.clone(), argo.render(&source).unwrap());
    let load = Load {
        cases: sources(&argo).into_iter().map(case).collect(),
        ..Load::default()
    };
    let budget = allocated(&argo) / 3;
    let settings = format!("--cache-max-bytes {budget}");
    let mut argo = argo.with_shims().started();
    let mut sidecar = argo.sidecar(&settings);
    let mut evictions = 0.0;
    let evicted = |sidecar: &Daemon| sidecar.metric("repairs_total{kind=\"eviction\"}");

    std::thread::scope(|scope| {
        let _end = End(&load);
        for seed in 0..WORKERS {
            let (load, client) = (&load, argo.client());
            scope.spawn(move || load.work(client, Random(seed)));
        }
        load.await_renders(30);
        for kind in ["clone", "git", "stale", "permissions"] {
            let repairs = sidecar.metric(&format!("repairs_total{{kind=\"{kind}\"}}"));
            assert_eq!(repairs, 0.0, "nothing has gone wrong yet: {kind}");
        }
        for _ in 0..rounds(1, 15) {
            load.outage.during(|| {
                argo.scratch.write(OUTAGE, "");
                load.await_renders(15);
                argo.scratch.sh(&format!("rm {OUTAGE}")).ok();
            });
            load.restart.during(|| argo.restart());
            load.await_renders(15);
            evictions += evicted(&sidecar);
            sidecar.process.0.kill().unwrap();
            sidecar = argo.sidecar(&settings);
            load.await_renders(15);
        }
    });

    // The request of a restart or an outage may have left a clone open.
    for (source, expected) in &load.cases {
        assert_eq!(argo.render(source).as_ref(), Ok(expected));
    }
    sidecar.settle();
    evictions += evicted(&sidecar);
    let (rendered, left) = (load.rendered.into_inner(), allocated(&argo));
    println!("{version}: {rendered} requests, {evictions} evictions, {left} of {budget} bytes");
    assert!(evictions >= 5.0);
    assert_eq!(sidecar.status()["findings"], serde_json::json!([]));
    assert_eq!(argo.scratch.mode(CLONES), 0o300);
    for source in load.cases.iter().filter(|it| it.0.chart.is_empty()) {
        let clone = argo.clone_at(&source.0.url);
        assert!(!argo.scratch.exists(&clone) || argo.scratch.mode(&clone) == 0);
    }
    assert!(left <= budget * 11 / 10);
}
