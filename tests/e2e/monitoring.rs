//! The scrape configuration, the alerts and the dashboard, against real Prometheus and promtool.

use serde_json::{Value, json};

use crate::cluster::{Cluster, free_ports};
use crate::images::{CHECKOUT, installed};
use crate::node::list;
use crate::render::{find, generic, kustomize, workspace};
use crate::support::{Process, Run, Scratch, http_get, lines, privileged, until};

/// As docs/monitoring.md says to do it.
const EXTRACT_RULES: &str = "sed '1,/^spec:/d' manifests/monitoring/alerts.yaml >rules.yaml";

fn shipped(kind: &str) -> Value {
    find(
        kustomize(json!({"resources": ["manifests/monitoring"]})),
        kind,
    )
}

fn alerts() -> Vec<Value> {
    list(&shipped("PrometheusRule")["spec"]["groups"][0]["rules"]).to_vec()
}

#[test]
fn each_alert_has_a_passing_test_and_a_runbook_of_its_own() {
    let scratch = workspace();
    scratch.sh(EXTRACT_RULES).ok();
    let test = "promtool check rules rules.yaml
        yq 'del(.groups[].rules[].annotations.runbook)' rules.yaml >bare; mv bare rules.yaml
        cp fixtures/alerts.test.yaml .; promtool test rules alerts.test.yaml";
    scratch.sh(test).env("PATH", "/usr/bin:/bin").ok();

    let cases = scratch.read("alerts.test.yaml");
    let manual =
        privileged(|| std::fs::read_to_string(format!("{CHECKOUT}/docs/monitoring.md"))).unwrap();
    let alerts = alerts();
    assert_eq!(manual.matches("\n| `Tailbound").count(), alerts.len());
    for alert in alerts {
        let name = alert["alert"].as_str().unwrap();
        assert!(
            cases.contains(&format!("- alertname: {name}\n")),
            "{name} never fires"
        );
        assert!(
            manual.contains(&format!("\n| `{name}` |")),
            "{name} has no entry"
        );
        // Whoever gets the alert has no checkout.
        let runbook = alert["annotations"]["runbook"].as_str().unwrap();
        assert!(runbook.ends_with('.') && !runbook.contains(".md"), "{name}");
    }
}

#[test]
fn the_pod_monitor_selects_the_sidecar() {
    let (monitor, pod) = (&shipped("PodMonitor")["spec"], generic("Pod"));
    let label = monitor["selector"]["matchExpressions"][0]["key"]
        .as_str()
        .unwrap();
    assert!(pod["metadata"]["labels"][label].is_string());
    let port = &pod["spec"]["initContainers"][0]["ports"][0]["name"];
    assert_eq!(&monitor["podMetricsEndpoints"][0]["port"], port);
}

#[test]
fn prometheus_finds_the_sidecar_and_answers_every_query() {
    let (cluster, scratch) = (Cluster::start(), workspace());
    // The shipped pod, placed at the address of a daemon that runs here.
    cluster.create(&generic("Pod"), &[]).unwrap();
    let place = r#"patch pod tailbound-example --subresource=status --type=merge
        --patch={"status":{"phase":"Running","podIP":"127.0.0.1"}}"#;
    cluster.kubectl().args(place.split_whitespace()).ok();
    scratch.mkdir("out");
    let mut daemon = scratch.tailbound("--output-dirs out --max-bytes 1Ki --sweep-interval 200ms");
    daemon.args([
        "--archive-dir",
        "archive",
        "--rules",
        "[{program: sh, maxBytes: 1Ki}]",
    ]);
    // The shipped pod's port. The suite has a network of its own.
    daemon.env("TAILBOUND_LISTEN", "127.0.0.1:9847");
    let _daemon = daemon.stderr(std::process::Stdio::null()).start();
    let prometheus = Prometheus::start(&scratch, &cluster);

    let up = r#"up{namespace="default", pod="tailbound-example", container="tailbound"} == 1"#;
    until("the sidecar is scraped", || {
        !prometheus.query(up).is_empty()
    });
    assert_eq!(prometheus.query("up").len(), 1);

    // With truncations and new findings coming in, no panel may be empty.
    let dashboard = shipped("ConfigMap")["data"]["tailbound.json"].take();
    let dashboard: Value = serde_json::from_str(dashboard.as_str().unwrap()).unwrap();
    let panels = list(&dashboard["panels"]);
    assert!(!panels.is_empty());
    let mut round = 0;
    for target in panels.iter().flat_map(|panel| list(&panel["targets"])) {
        let query = with_variables(target["expr"].as_str().unwrap());
        until(&format!("{query} has a value"), || {
            round += 1;
            scratch.write(format!("out/{round}.log"), lines(0..1000));
            scratch.write(format!("out/{round}.bin"), [0; 2048]);
            let mut shim = scratch.tailbound("exec --max-bytes 1Ki -- sh -c");
            shim.arg("seq 1000; exit 1");
            shim.env("TAILBOUND_LISTEN", "127.0.0.1:9847").feed("");
            let series = prometheus.query(&query);
            series.iter().any(|series| series["value"][1] != "NaN")
        });
    }
    for variable in list(&dashboard["templating"]["list"])
        .iter()
        .filter(|variable| variable["type"] == "query")
    {
        let query = with_variables(variable["query"].as_str().unwrap());
        let arguments = query
            .strip_prefix("label_values(")
            .unwrap()
            .trim_end_matches(')');
        let (selector, label) = arguments.rsplit_once(", ").unwrap();
        assert!(prometheus.query(selector)[0]["metric"][label].is_string());
    }

    // An alert on a misspelt name or reason is valid, and never fires.
    let alerts = alerts();
    for alert in &alerts {
        let expression = alert["expr"].as_str().unwrap();
        let selectors = selectors(expression);
        assert!(!selectors.is_empty(), "{expression}");
        for selector in selectors {
            assert!(!prometheus.query(&selector).is_empty(), "no {selector}");
        }
    }
    until("every rule is evaluated", || {
        let groups = prometheus.get("rules")["groups"].take();
        let healthy = list(&groups[0]["rules"])
            .iter()
            .filter(|rule| rule["health"] == "ok");
        healthy.count() == alerts.len()
    });
    // The binary files are a real finding, and nothing else is wrong, unless this disk is full.
    let alerting = r#"count by (alertname) (ALERTS{alertname!="TailboundVolumeFillingUp"})"#;
    let active = || prometheus.query(alerting);
    until("an alert is pending", || !active().is_empty());
    let names: Vec<_> = active()
        .iter()
        .map(|alert| alert["metric"]["alertname"].clone())
        .collect();
    assert_eq!(names, ["TailboundOutputTooLarge"]);
    let runbook = prometheus.get("alerts").to_string();
    assert!(
        runbook
            .contains("kubectl -n default exec tailbound-example -c tailbound -- tailbound doctor")
    );
}

fn with_variables(query: &str) -> String {
    let values = [
        ("$namespace", "default"),
        ("$pod", ".*"),
        ("$__rate_interval", "1m"),
        ("$__range", "1h"),
    ];
    values
        .iter()
        .fold(query.to_owned(), |query, (name, value)| {
            query.replace(name, value)
        })
}

/// The selectors of tailbound's metrics in an expression, one for each alternative of a matcher.
fn selectors(expression: &str) -> Vec<String> {
    let mut selectors = Vec::new();
    for (start, _) in expression.match_indices("tailbound_") {
        let selector = expression[start..]
            .split([' ', '[', ')', '\n'])
            .next()
            .unwrap();
        match selector.split('"').collect::<Vec<_>>()[..] {
            [head, values, tail] => selectors.extend(
                values
                    .split('|')
                    .map(|value| format!("{head}\"{value}\"{tail}")),
            ),
            _ => selectors.push(selector.to_owned()),
        }
    }
    selectors
}

struct Prometheus {
    _process: Process,
    address: String,
}

impl Prometheus {
    /// Runs the shipped scrape configuration and rules, only faster and from outside the cluster.
    fn start(scratch: &Scratch, cluster: &Cluster) -> Prometheus {
        scratch.sh(EXTRACT_RULES).ok();
        let outside = format!(
            "- role: pod\n        kubeconfig_file: {}\n",
            cluster.kubeconfig().display()
        );
        let scrape = scratch
            .read("manifests/monitoring/scrape-config.yaml")
            .replace("- role: pod\n", &outside);
        let global =
            "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [rules.yaml]\n";
        scratch.write("prometheus.yml", scrape + global);

        let [port] = free_ports();
        let address = format!("127.0.0.1:{port}");
        let process = scratch
            .command(installed("prometheus/bin/prometheus"))
            .arg("--log.level=warn")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address={address}"))
            .start();
        until("Prometheus is ready", || {
            matches!(http_get(&address, "/-/ready"), Ok((200, _)))
        });
        Prometheus {
            _process: process,
            address,
        }
    }

    fn get(&self, path: &str) -> Value {
        let (code, body) = http_get(&self.address, &format!("/api/v1/{path}")).unwrap();
        assert_eq!(code, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    fn query(&self, query: &str) -> Vec<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        list(&self.get(&format!("query?query={encoded}"))["result"]).to_vec()
    }
}
