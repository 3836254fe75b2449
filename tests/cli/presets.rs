//! Each generator's volume, laid out by hand.

use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;

use crate::support::*;

pub const ARGO: &str = "--preset argocd --root tmp --helm-root helm";

/// Each test has its own: a sealed clone stays while any process holds a path with its name.
pub fn uuid(number: u8) -> String {
    let test = nix::unistd::gettid().as_raw();
    format!("0f8fad5b-d9cb-469f-a165-{test:010x}{number:02x}")
}

/// An open clone of about 200 KiB.
pub fn clone(scratch: &Scratch, number: u8) -> String {
    let path = format!("tmp/_argocd-repo/{}", uuid(number));
    scratch.write(format!("{path}/app/data"), vec![1; 200 << 10]);
    scratch
        .sh(&format!(
            "cd {path}; git init -q --template=; git remote add origin /origin"
        ))
        .ok();
    path
}

#[test]
fn presets_remove_the_names_that_they_know_and_nothing_else() {
    let random = "Zm9vYmFyZm9vYmFyZm9vYmF+-AA=";
    let cases: [(&str, Vec<String>, Vec<String>); 4] = [
        (
            "argocd",
            vec![
                format!("tmp/{}/key", uuid(1)),
                format!("tmp/{}", uuid(2)),
                "tmp/helm123/a".into(),
                "tmp/kustomize-9/a".into(),
                format!("helm/repository/{random}-index.yaml"),
                format!("helm/repository/{random}-charts.txt"),
            ],
            vec![
                "tmp/helm/a".into(),
                "tmp/kustomize-x/a".into(),
                format!("tmp/_cmp_server/{}/a", uuid(3)),
                format!("tmp/_argocd-repo/{}", uuid(4)),
                "helm/repository/stable-index.yaml".into(),
            ],
        ),
        (
            "argocd-cmp",
            vec![format!("tmp/_cmp_server/{}/a", uuid(1))],
            vec![
                format!("tmp/{}/a", uuid(2)),
                "tmp/_cmp_server/other/a".into(),
            ],
        ),
        (
            "kapp-controller",
            [
                "fetch-template-deploy1",
                "template-sops-config22",
                "cache-appcr9",
                "cache-package-repo9",
            ]
            .map(|id| format!("tmp/kapp-controller-{id}/a"))
            .into(),
            ["cache-appcr1", "cache-package-repo1", "other1"]
                .map(|id| format!("tmp/kapp-controller-{id}/a"))
                .into(),
        ),
        (
            "flux",
            vec![
                "tmp/kustomization-123/a".into(),
                "tmp/chart-index-123.yaml".into(),
            ],
            vec![
                "tmp/kustomization-x/a".into(),
                "tmp/kustomization.yaml".into(),
            ],
        ),
    ];
    for (preset, gone, kept) in cases {
        let scratch = Scratch::new();
        for paths in [&gone, &kept] {
            paths
                .iter()
                .for_each(|path| _ = scratch.write(path, lines(0..1000)));
            scratch.age(40);
        }
        UnixListener::bind(scratch.path("tmp/reposerver-ask-pass.sock")).unwrap();
        scratch.sh("mkdir -m 0 tmp/unknown").ok();
        scratch
            .once(&format!(
                "--preset {preset} --root tmp --helm-root helm --stale-after 20ms --max-bytes 1Ki"
            ))
            .clean();
        gone.iter()
            .for_each(|path| assert!(!scratch.exists(path), "{preset}: {path}"));
        kept.iter()
            .for_each(|path| assert_eq!(scratch.read(path), lines(0..1000), "{preset}: {path}"));
        assert!(scratch.exists("tmp/reposerver-ask-pass.sock") && scratch.mode("tmp/unknown") == 0);
    }
}

/// A name that ends in `/` is a directory.
#[test]
fn presets_know_all_that_their_generators_source_makes() {
    let chart = "helmchart-team-web.v2-0123456789abcdef0123456789abcdef.tgz";
    let flux = format!(
        "gitrepository-team-app-1234567890/ ocirepository-flux-system-app.v2-2/ helmchart-a-b-3/ \
         Bucket-team-app-4/ chart-build-5/ sops-gnupghome-6/ kustomize-7/ flux-include-8/ \
         helm-repo-oci-certs9/ credentials10 fetch.11.tmp {chart} {chart}12"
    );
    for (preset, leaked, kept) in [
        (
            "argocd",
            "helm-1/ kustomize-helm-2/ helm3 2847561930 gpg-key-import4 gpg-key-fps5 \
             gpg-key-recipe6 gpg-public-key7 gpg-verify-key8/ kust-plugin-config-9 \
             helm-plugin-s3-10/ .git_vtag_tmpAb12Cd",
            "2847561931/ 2024 gpg-key-import helm-working-dir/",
        ),
        (
            "argocd-cmp",
            "helm-1/ kustomize-2/ kustomize-helm-3/ kust-plugin-config-4",
            "2847561930 helm-5 plugin-cache/",
        ),
        (
            "flux",
            &flux,
            "gitrepository-backup/ gitrepository-1/ chart-build-1 credentials helmchart-a-b.tgz",
        ),
    ] {
        let scratch = Scratch::new();
        let path = |name: &str| format!("tmp/{}", name.replace('/', "/key"));
        for name in leaked.split(' ').chain(kept.split(' ')) {
            scratch.write(path(name), "secret");
        }
        for keyring in leaked
            .split(' ')
            .filter(|it| it.contains("gnupg") || it.contains("verify"))
        {
            UnixListener::bind(scratch.path(format!("tmp/{keyring}S.gpg-agent"))).unwrap();
        }
        scratch.age(40);
        let settings = format!("--preset {preset} --root tmp --stale-after 20ms");
        scratch.once(&settings).clean();
        let left = scratch.list("tmp").into_iter();
        let left = Vec::from_iter(left.filter(|name| !name.starts_with('_')));
        let mut kept = Vec::from_iter(kept.split(' ').map(|it| it.trim_end_matches('/')));
        kept.sort_unstable();
        assert_eq!(left, kept, "{preset}");
    }
}

#[test]
fn only_the_clone_that_a_process_stands_in_is_opened_and_again_at_each_seal() {
    for starts_first in [true, false] {
        let scratch = Scratch::new();
        let early = starts_first.then(|| scratch.daemon(ARGO));
        let (stuck, idle) = (clone(&scratch, 1), clone(&scratch, 2));
        let _server = scratch.holding(&format!("cd {stuck}/app"));
        if !starts_first {
            scratch.chmod("tmp/_argocd-repo", 0o300);
        }
        scratch.chmod(&idle, 0);
        let daemon = early.unwrap_or_else(|| scratch.daemon(ARGO));
        for _ in 0..20 {
            scratch.chmod(&stuck, 0);
            until("it is open again", || scratch.mode(&stuck) == 0o700);
        }
        daemon.settle();
        assert_eq!(
            (scratch.mode(&idle), scratch.mode("tmp/_argocd-repo")),
            (0, 0o300)
        );
        assert!(!scratch.exists("helm"));
    }
}

#[test]
fn open_clones_opens_them_all() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    scratch.chmod(&path, 0);
    assert_eq!(
        scratch.once(&format!("{ARGO} --open-clones")).actions(),
        ["clone"]
    );
    assert_eq!(scratch.mode(&path), 0o700);
}

#[test]
fn a_read_bit_that_a_kill_left_on_the_root_is_taken_back() {
    let scratch = Scratch::new();
    scratch.mkdir("tmp/_argocd-repo");
    scratch.chmod("tmp/_argocd-repo", 0o1700);
    scratch.once(ARGO).clean();
    assert_eq!(scratch.mode("tmp/_argocd-repo"), 0o300);
}

#[test]
fn doctor_finds_the_stuck_clone_without_opening_the_root() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    let server = scratch.holding(&format!(
        "cd {path}; chmod 0 .; chmod 300 \"$HOME/tmp/_argocd-repo\""
    ));
    let before = scratch.snapshot("tmp");
    let report = scratch
        .tailbound(&format!("doctor {ARGO} --listen 127.0.0.1:0"))
        .ok();
    assert!(
        report.contains(&format!("sh (pid {}) has its cwd in it", server.0.id())),
        "{report}"
    );
    assert_eq!((scratch.snapshot("tmp"), scratch.mode(&path)), (before, 0));
}

#[test]
fn a_broken_clone_goes_and_a_sound_or_sealed_one_stays() {
    let scratch = Scratch::new();
    let damage = [
        "true",
        "rm -r .git; chmod 0 .",
        "rm -r .git",
        ": > .git/HEAD",
        "git remote remove origin",
    ];
    for (number, damage) in (0..).zip(damage) {
        scratch
            .sh(&format!("cd {}; {damage}", clone(&scratch, number)))
            .ok();
    }
    assert!(
        scratch.once(ARGO).actions().is_empty(),
        "a clone that is being made looks broken too"
    );
    scratch.age(40);
    assert_eq!(
        scratch
            .once(&format!("{ARGO} --lock-stale-after 20ms"))
            .actions(),
        ["git"; 3]
    );
    assert_eq!(scratch.list("tmp/_argocd-repo"), [uuid(0), uuid(1)]);
}

#[test]
fn sealed_clones_are_evicted_by_their_last_seen_size_oldest_first() {
    let scratch = Scratch::new();
    let unknown = clone(&scratch, 9);
    scratch.chmod(&unknown, 0);
    let daemon = scratch.daemon(&format!("{ARGO} --cache-max-bytes 600Ki"));
    assert_eq!(
        with_reason(&daemon.status()["notes"], "SizeUnknown").len(),
        1
    );

    let (held, idle) = (clone(&scratch, 1), clone(&scratch, 2));
    let _reader = scratch.holding(&format!("exec 3<{held}/app/data"));
    daemon.settle();
    for path in [&held, &idle, &unknown] {
        scratch.chmod(path, 0);
        scratch.age(15);
    }
    let busy = clone(&scratch, 3);
    until("the idle clone is gone", || !scratch.exists(&idle));
    daemon.settle();
    assert_eq!((scratch.mode(&held), scratch.mode(&unknown)), (0, 0));
    assert!(scratch.exists(format!("{busy}/app/data")) && daemon.findings("OverBudget").is_empty());
}

#[test]
fn a_deleted_cwd_is_a_finding_and_only_a_named_process_is_signalled_once() {
    let scratch = Scratch::new();
    scratch
        .sh("cp /bin/sleep argocd-repo-server; mkdir work")
        .ok();
    let strand = |program: &str| {
        let process = scratch
            .command(scratch.path(program))
            .arg("600")
            .current_dir(scratch.mkdir("work/gone"))
            .start();
        scratch.sh("rmdir work/gone; mkdir work/gone").ok();
        process
    };
    let (mut first, mut other) = (strand("argocd-repo-server"), strand("/bin/sleep"));
    let found = scratch.once("--work-dirs work").findings("DeletedCwd");
    let named = format!("argocd-repo-server (pid {})", first.0.id());
    assert!(
        found.len() == 2
            && found
                .iter()
                .any(|finding| finding["message"].as_str().unwrap().contains(&named))
    );
    assert!(first.0.try_wait().unwrap().is_none());

    let daemon = scratch.daemon("--work-dirs work --restart-processes argocd-repo-server");
    assert_eq!(first.ended().signal(), Some(15));
    let mut second = strand("argocd-repo-server");
    daemon.settle();
    assert_eq!(daemon.metric("repairs_total{kind=\"restart\"}"), 1.0);
    assert!(second.0.try_wait().unwrap().is_none() && other.0.try_wait().unwrap().is_none());
}

#[test]
fn a_symlink_in_place_of_a_generators_directory_is_not_followed() {
    for (preset, link) in [
        ("argocd", "tmp/_argocd-repo"),
        ("argocd", "helm/repository"),
        ("argocd-cmp", "tmp/_cmp_server"),
    ] {
        let scratch = Scratch::new();
        scratch.write(format!("outside/{}/a", uuid(1)), "");
        scratch
            .sh(&format!(
                "mkdir tmp helm; chmod 555 outside; ln -s ../outside {link}"
            ))
            .ok();
        scratch.age(40);
        let before = scratch.snapshot("outside");
        let ages = "--stale-after 20ms --lock-stale-after 20ms";
        let pass = scratch.once(&format!(
            "--preset {preset} --root tmp --helm-root helm {ages}"
        ));
        assert_eq!(
            (
                pass.findings("BadRequest").len(),
                scratch.snapshot("outside")
            ),
            (1, before),
            "{link}"
        );
    }
}

#[test]
fn a_clone_that_had_to_be_put_back_is_not_taken_again_by_each_sweep() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    let daemon = scratch.daemon(&format!(
        "{ARGO} --cache-max-bytes 1Ki --exclude */app --sweep-interval 50ms"
    ));
    let sweeps_pass = || {
        let before = daemon.metric("sweep_duration_seconds_count");
        until("sweeps have passed", || {
            daemon.metric("sweep_duration_seconds_count") > before + 3.0
        });
    };
    scratch.chmod(&path, 0);
    sweeps_pass();
    let before = scratch.snapshot("tmp/_argocd-repo/*");
    sweeps_pass();
    assert_eq!(
        (scratch.snapshot("tmp/_argocd-repo/*"), scratch.mode(&path)),
        (before, 0)
    );
}

#[test]
fn a_sealed_clone_that_a_kill_left_in_the_trash_stays_while_it_is_used() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    let trash = format!(
        "tmp/_argocd-repo/.tailbound-trash-{}",
        scratch.stat(&path).ino()
    );
    let user = scratch.holding(&format!("mv {path} {trash}; cd {trash}/app; chmod 0 .."));
    assert!(scratch.once(ARGO).actions().is_empty());
    assert_eq!(scratch.mode(&trash), 0);
    drop(user);
    assert_eq!(scratch.once(ARGO).actions(), ["recovery"]);
    assert!(!scratch.exists(trash));
}
