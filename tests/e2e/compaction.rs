//! Recall on the real output of real programs, beside `tail -c`.
//!
//! What counts as a kind of error never comes from tailbound. In a deploy it is a failure that was
//! provoked on purpose; in a server's log it is what the server says of a line's level and origin.
//! The cause of a failed build is the fault that was planted in it.

use std::collections::BTreeMap;
use std::fs;

use crate::cluster::{Cluster, free_ports, logged};
use crate::support::{NOTICE, Run, Scratch, text, until};

const LIMIT: usize = 16 << 10;

/// Requires 95% of the kinds that `kind` finds in `log` to be found in its compacted form too.
fn measure(name: &str, log: &str, least_kinds: usize, kind: impl Fn(&str) -> Option<String>) {
    let kinds = |text: &str| {
        let mut first_lines = BTreeMap::new();
        for line in text.lines() {
            if let Some(kind) = kind(line) {
                first_lines.entry(kind).or_insert(line.len() + 1);
            }
        }
        first_lines
    };
    let all = kinds(log);
    let needed: usize = all.values().sum();
    assert!(all.len() >= least_kinds, "too few kinds: {all:?}");
    assert!(needed <= LIMIT / 2, "one line of each takes {needed} bytes");
    assert!(log.len() > 10 * LIMIT, "only {} bytes", log.len());

    let scratch = Scratch::new();
    scratch.write("output.log", log);
    let compacted = scratch
        .tailbound(&format!("bound --compact --max-bytes {LIMIT} output.log"))
        .ok();
    assert!(compacted.starts_with(NOTICE) && compacted.len() <= LIMIT);
    let tail = scratch.sh(&format!("tail -c {LIMIT} output.log")).ok();

    let [in_tail, kept] = [&tail, &compacted].map(|text| kinds(text));
    let lost: Vec<_> = all.keys().filter(|k| !kept.contains_key(*k)).collect();
    println!(
        "{name}: {} bytes, {} kinds; tail -c keeps {}, compaction {}",
        log.len(),
        all.len(),
        in_tail.len(),
        all.len() - lost.len(),
    );
    assert!(lost.len() * 20 <= all.len(), "lost {lost:?}:\n{compacted}");
}

/// What the failures below work on.
const FIXTURES: &str = r#"
git config --global user.name test
git config --global user.email test@example.com
git init -q -b main origin
(cd origin; echo 0 > a; seq 300 | split -l 1 - part; git add .; git commit -qm first)
git clone -q origin work
(cd origin; echo 1 > a; git commit -qam theirs)
(cd work; echo 2 > a; git commit -qam ours)
helm create web
chart() {
  mkdir -p $1/templates; echo "$2" > $1/templates/a.yaml
  printf 'apiVersion: v2\nname: %s\nversion: 1.0.0\n' $1 > $1/Chart.yaml
}
chart required '{{ required "a domain must be set" .Values.domain }}'
chart pointer '{{ .Values.a.b }}'
chart function '{{ nothing }}'
chart syntax 'a: b: c'
chart needs ''
printf 'dependencies: [{name: db, version: 1.0.0}]\n' >> needs/Chart.yaml
overlay() {
  mkdir $1; echo "$2" > $1/kustomization.yaml
  echo '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}' > $1/a.yaml
}
overlay twice 'resources: [a.yaml, ./a.yaml]'
overlay field 'resource: [a.yaml]'
overlay patch '{resources: [a.yaml],
  patches: [{patch: "{apiVersion: v1, kind: Secret, metadata: {name: b}}"}]}'
overlay merge 'configMapGenerator: [{name: b, behavior: merge}]'
overlay escape 'resources: [../twice/a.yaml]'
printf '{apiVersion: v1, kind: Node, metadata: {name: node-%s}}\n---\n' $(seq 250) > nodes.yaml
"#;

/// A command that fails, and words of its complaint that no other has.
#[rustfmt::skip]
const FAILURES: &[(&str, &str)] = &[
    ("git clone nowhere", "repository 'nowhere' does not exist"),
    ("git clone http://127.0.0.1:1/a.git", "unable to access"),
    ("git clone origin work", "is not an empty directory"),
    ("git -C work checkout v9", "did not match any file"),
    ("git -C work fetch origin v9", "couldn't find remote ref"),
    ("git -C work push", "[rejected]"),
    ("git -C work pull --no-rebase", "Merge conflict in a"),
    ("git -C work commit -m again", "you have unmerged files"),
    ("touch work/.git/index.lock; git -C work add a", "index.lock': File exists"),
    ("git -C web status", "not a git repository"),
    ("git -C origin show v9", "ambiguous argument"),
    ("helm template required", "a domain must be set"),
    ("helm template pointer", "nil pointer evaluating"),
    ("helm template function", "function \"nothing\" not defined"),
    ("helm template syntax", "YAML parse error"),
    ("helm template needs", "missing in charts/ directory"),
    ("helm template web --set a", "has no value"),
    ("helm template web -f absent.yaml", "open absent.yaml"),
    ("helm lint syntax", "chart(s) failed"),
    ("helm upgrade absent ./web", "has no deployed releases"),
    ("helm install web ./web; helm install web ./web", "name that is still in use"),
    ("helm rollback web 9", "has no 9 version"),
    ("helm repo add a http://127.0.0.1:1", "not a valid chart repository"),
    ("kustomize build web", "unable to find one of"),
    ("kustomize build twice", "already registered id"),
    ("kustomize build field", "unknown field \"resource\""),
    ("kustomize build patch", "no resource matches strategic merge patch"),
    ("kustomize build merge", "cannot merge or replace"),
    ("kustomize build escape", "is not in or below"),
    ("kubectl create namespace default", "(AlreadyExists)"),
    ("kubectl create configmap A_", "a lowercase RFC 1123 subdomain"),
    ("kubectl create configmap a -n absent", "namespaces \"absent\" not found"),
    ("kubectl get widgets", "doesn't have a resource type"),
    ("kubectl delete namespace default", "may not be deleted"),
    ("kubectl --token wrong get nodes", "You must be logged in"),
    ("kubectl apply -f absent.yaml", "the path \"absent.yaml\" does not exist"),
    ("kubectl scale deployment web --current-replicas 7 --replicas 2", "Expected replicas to be 7"),
    ("kubectl patch deployment web -p '{\"spec\":{\"selector\":{\"matchLabels\":{\"a\":\"b\"}}}}'",
        "does not match template"),
    ("kubectl rollout status deployment web --timeout 1s", "timed out waiting"),
    ("kubectl -s http://127.0.0.1:1 version", "was refused - did you specify"),
];

#[test]
fn a_deploy_keeps_the_errors_of_git_helm_kustomize_and_kubectl() {
    let cluster = Cluster::start();
    let scratch = Scratch::new();
    let run = |script: &str| {
        let mut shell = scratch.sh(&format!("exec 2>&1; set +e; {script}"));
        text(
            &shell
                .env("KUBECONFIG", cluster.kubeconfig())
                .feed("")
                .stdout,
        )
    };
    scratch.sh(FIXTURES).ok();
    let mut log = run("kubectl create -f nodes.yaml");
    let progress = [
        "kubectl get nodes -o wide",
        "rm -rf copy; git clone --progress file://$PWD/origin copy",
        "git -C origin log --color --stat",
        "helm template web --debug",
        // One error, with a different name each time.
        "git -C origin branch -d $(ls origin |
            sed s/part/$(seq 9 | shuf | tr -d '\\n' | tr 1-9 g-o)/)",
    ];
    for (index, (command, complaint)) in FAILURES.iter().enumerate() {
        let output = run(command);
        assert!(output.contains(complaint), "{command}: {output}");
        log += &output;
        log += &run(progress[index % progress.len()]);
    }
    let complaints = || FAILURES.iter().map(|(_, complaint)| *complaint);
    for complaint in complaints() {
        assert!(
            log.matches(complaint).count() <= 2,
            "{complaint} is not rare"
        );
    }
    measure(
        "git, helm, kustomize, kubectl",
        &log,
        FAILURES.len(),
        |line| {
            let mut known = complaints().chain(["error: branch '"]);
            known.find(|words| line.contains(words)).map(str::to_owned)
        },
    );
}

/// Things that an API server cannot reach or cannot store. All addresses are loopback.
const BROKEN_EXTENSIONS: &str = r#"
echo -n 4 | kubectl replace --raw /debug/flags/v -f -
kubectl create -f - <<END
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.absent.example.com}
spec:
  {group: absent.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
   insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: absent}
webhooks:
- {name: absent.example.com, sideEffects: None, admissionReviewVersions: [v1],
   failurePolicy: Ignore, clientConfig: {url: "https://127.0.0.1:1"},
   rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: apps.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: App, plural: apps}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"}}
  versions:
  - {name: v1, served: true, storage: true,
     schema: &any {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v2, served: true, storage: false, schema: *any}
END
kubectl wait --for condition=established crd/apps.example.com
app() {
  printf '{"apiVersion":"example.com/v1","kind":"App","metadata":{"name":"a%s"},"a":"%*s"}' $1 $1 ''
}
app 1 | kubectl create --raw /apis/example.com/v1/apps -f -
set +e
for size in 1600000 2300000; do
  app $size | kubectl create --raw /apis/example.com/v1/apps -f -
done
kubectl get --raw /apis/example.com/v2/apps/a1
kubectl get --raw '/api/v1/pods?resourceVersion=999999&resourceVersionMatch=NotOlderThan&timeout=1s'
kubectl --token wrong get nodes
for n in $(seq 20); do kubectl create secret generic s$n; done
printf '{apiVersion: v1, kind: Node, metadata: {name: node-%s}}\n---\n' $(seq 250) |
  kubectl create -f -
"#;

#[test]
fn an_api_servers_log_keeps_each_place_that_logged_an_error() {
    let cluster = Cluster::start();
    let scratch = Scratch::new();
    let mut script = scratch.sh(BROKEN_EXTENSIONS);
    script.env("KUBECONFIG", cluster.kubeconfig()).ok();
    let log = text(&fs::read(cluster.api_server_log()).unwrap());
    measure("kube-apiserver", &log, 8, |line| {
        // `E0301 10:00:00.000001 7 status.go:71] …`
        let fields: Vec<_> = line.split_whitespace().take(4).collect();
        let [level, _, _, place] = fields[..] else {
            return None;
        };
        (level.starts_with(['E', 'W']) && level.len() == 5 && place.ends_with(']'))
            .then(|| place.to_owned())
    });
}

const REFUSED_REQUESTS: &str = r#"
set +e
while read -r request; do
  etcdctl $request
  for n in $(seq 25); do etcdctl put key$n value; done
done <<END
compact 999999
lease revoke 1234
user delete nobody
role delete nothing
auth enable
user add a:b
user add a:b
role add c
role add c
user revoke-role a c
role revoke-permission c key
put key value --lease 1234
put absent --ignore-value
END
for n in 1 2 3 4 5 6; do printf %1000000s | etcdctl put large$n; done
for n in $(seq 200); do etcdctl get key$n; done
"#;

#[test]
fn an_etcd_log_keeps_each_message_and_error() {
    let scratch = Scratch::new();
    let [client, peer] = free_ports().map(|port| format!("http://127.0.0.1:{port}"));
    let _etcd = logged(&scratch, "etcd")
        .args([
            "--logger=zap",
            "--log-level=debug",
            "--quota-backend-bytes=3000000",
        ])
        .arg(format!("--listen-client-urls={client}"))
        .arg(format!("--advertise-client-urls={client}"))
        .arg(format!("--listen-peer-urls={peer}"))
        .start();
    let etcdctl = |script| {
        let mut shell = scratch.sh(script);
        shell.env("ETCDCTL_ENDPOINTS", &client).feed("").status
    };
    until("etcd answers", || etcdctl("etcdctl get key").success());
    assert!(etcdctl(REFUSED_REQUESTS).success());
    measure("etcd", &scratch.read("etcd.log"), 8, |line| {
        // etcd logs a request that failed as a warning.
        let record: serde_json::Value = serde_json::from_str(line).ok()?;
        let error = record["error"].as_str()?;
        (record["level"] != "info" && record["level"] != "debug")
            .then(|| format!("{}: {error}", record["msg"]))
    });
}

/// Probes that fail harmlessly, and sources that compile with many warnings.
const PROJECT: &str = r#"
exec 2>&1
set +e
words='account order cache token parser stream widget ledger invoice socket buffer schema'
for word in $words; do
  printf '#include <%s/config.h>\n' $word > probe.c; cc -c probe.c
  printf 'int main(void) { struct %s it; return it.%s; }\n' $word $word > probe.c; cc -c probe.c
  for verb in $words; do
    echo "int ${word}_$verb(int a, unsigned b) { int $verb; return a < b; }"
  done > $word.c
done
echo 'int main(void) { return 0; }' > probe.c
printf 'CFLAGS=-Wall -Wextra\napp: $(patsubst %%.c,%%.o,$(wildcard *.c))\n\tcc $^\n' > Makefile
"#;

/// A build with one fault, and what tells of that fault.
const BUILDS: &[(&str, &[&str])] = &[
    (
        "echo 'int total(void) { return grand_total; }' >> widget.c; make",
        &[
            "'grand_total' undeclared",
            "{ return grand_total; }",
            "widget.o] Error 1",
        ],
    ),
    (
        "echo 'int frob(void); int total(void) { return frob(); }' >> cache.c; make",
        &["in function `total'", "undefined reference to `frob'"],
    ),
    (
        r#"mkdir t; for word in $words; do
          echo "use Test::More; is(q($word) eq q(cache) ? 41 : 42, 42, q($word sorts));
            ok(1) for 1..40; done_testing" > t/$word.t
        done; prove -v"#,
        &["Failed test 'cache sorts'", "got: '41'", "expected: '42'"],
    ),
    (
        r#"printf 'import logging, unittest\nclass T(unittest.TestCase):\n' > test_a.py
        for word in $words; do for verb in $words; do
          echo " def test_${word}_$verb(self): logging.error('$word refused the $verb')"
        done; done >> test_a.py
        echo ' def test_routes(self): dict()["home"]' >> test_a.py; python3 -m unittest -v"#,
        &["ERROR: test_routes", "dict()[\"home\"]", "KeyError: 'home'"],
    ),
];

#[test]
fn a_failed_build_keeps_its_cause_between_probes_and_clean_up() {
    for (build, signals) in BUILDS {
        let scratch = Scratch::new();
        let script =
            format!("{PROJECT}{build}\nmkdir tmp; touch $(seq -f tmp/%g.o 300); rm -rv tmp");
        let log = scratch.sh(&script).ok();
        let mut bound = scratch.tailbound("bound --compact --max-bytes 4Ki");
        let compacted = text(&bound.feed(&log).stdout);
        assert!(compacted.starts_with(NOTICE), "{compacted}");
        for signal in *signals {
            assert!(compacted.contains(signal), "no {signal} in\n{compacted}");
            assert!(!log[log.len() - 4096..].contains(signal), "{signal}");
        }
    }
}
