//! The two error rates of the classifier, on what real tools print.

use crate::cluster::Cluster;
use crate::support::*;

const LIMIT: usize = 1024;
/// Logs that read as data, and so stay whole even as a stream: import
/// statements, settings, and two tables.
const TAKEN_FOR_DATA: [&str; 4] = ["imports.out", "linker.out", "timing.out", "zstd.out"];

struct Sample {
    is_log: bool,
    name: &'static str,
    content: Vec<u8>,
}

fn samples(scratch: &Scratch) -> Vec<Sample> {
    let cluster = Cluster::start();
    let tools = std::env::var("E2E_TOOLS").expect("tests/e2e/run sets E2E_TOOLS");
    let run = |script: &str| {
        let mut bash = scratch.command("bash");
        bash.args(["-c", script])
            .env("KUBECONFIG", cluster.kubeconfig())
            .env("API_SERVER_LOG", cluster.api_server_log())
            .env("ETCD_LOG", cluster.etcd_log())
            .env("E2E_TOOLS", &tools)
            .env("PATH", format!("{tools}/conda/bin:/usr/bin:/bin"))
            .env("LC_ALL", "C.UTF-8");
        bash
    };
    run(&format!(
        "set -e\n{}",
        include_str!("fixtures/corpus/inputs.sh")
    ))
    .ok();
    let list = include_str!("fixtures/corpus/samples.txt").lines();
    list.filter(|line| line.starts_with(char::is_alphabetic))
        .map(|line| {
            let [label, name, command] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}");
            };
            // Many of the commands are meant to fail.
            let content = run(&format!("exec 2>&1\n{command}")).feed("").stdout;
            assert!(content.len() > LIMIT, "{line}: {}", text(&content));
            Sample {
                is_log: label == "log",
                name,
                content,
            }
        })
        .collect()
}

#[test]
fn no_data_is_cut_under_any_name_and_logs_are_bounded_as_streams() {
    let scratch = Scratch::new();
    let samples = samples(&scratch);
    for (index, sample) in samples.iter().enumerate() {
        scratch.write(format!("out/{index}/{}", sample.name), &sample.content);
        scratch.write(format!("out/{index}/nameless"), &sample.content);
        scratch.write(format!("out/{index}/stdout"), &sample.content);
    }
    scratch.once(&format!("--output-dirs out --max-bytes {LIMIT}"));

    let (mut cut_data, mut whole_logs) = (Vec::new(), Vec::new());
    let mut proven_logs = 0;
    for (index, sample) in samples.iter().enumerate() {
        let read = |name| std::fs::read(scratch.path(format!("out/{index}/{name}"))).unwrap();
        let mut bound = scratch.tailbound(&format!("bound --max-bytes {LIMIT}"));
        let streams = [read("stdout"), bound.feed(&sample.content).stdout];
        let files = [read(sample.name), read("nameless")];
        if sample.is_log && streams.iter().any(|result| result.len() > LIMIT) {
            whole_logs.push(sample.name);
        }
        proven_logs += usize::from(sample.is_log && read("nameless").len() <= LIMIT);
        let mut results = streams.iter().chain(&files);
        if !sample.is_log && results.any(|result| *result != sample.content) {
            cut_data.push(sample.name);
        }
    }
    let logs = samples.iter().filter(|sample| sample.is_log).count();
    println!("data cut: {} of {}", cut_data.len(), samples.len() - logs);
    println!("logs left whole as streams: {} of {logs}", whole_logs.len());
    println!("logs cut under a plain name: {proven_logs} of {logs}");
    assert!(proven_logs >= 8);
    whole_logs.retain(|name| !TAKEN_FOR_DATA.contains(name));
    assert_eq!((cut_data, whole_logs), (vec![], vec![]));
}
