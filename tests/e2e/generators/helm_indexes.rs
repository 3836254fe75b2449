//! The index files that helm names at random, from a chart repository on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use super::repo_server::ARGO;
use crate::support::*;

const CACHE: &str = "helm/repository";

/// Answers every request with an index that is long enough to catch helm while it reads it.
fn serve_index() -> String {
    let version = |number| {
        format!("  - {{apiVersion: v2, name: web, version: 1.0.{number}, urls: [web.tgz]}}\n")
    };
    let index = format!(
        "apiVersion: v1\nentries:\n  web:\n{}",
        (0..5000).map(version).collect::<String>()
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let _ = stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{index}").as_bytes());
        }
    });
    url
}

fn helm(scratch: &Scratch, arguments: &str) -> Command {
    let mut command = scratch.command("helm");
    command
        .args(arguments.split(' '))
        .env("HELM_CACHE_HOME", scratch.path("helm"));
    command
}

#[test]
fn the_indexes_of_a_killed_helm_go_and_that_of_a_named_repository_stays() {
    let (scratch, url) = (Scratch::new(), serve_index());
    helm(&scratch, &format!("repo add stable {url}")).ok();
    let named = scratch.list(CACHE);
    assert_eq!(named, ["stable-charts.txt", "stable-index.yaml"]);

    let indexes = || {
        scratch
            .list(CACHE)
            .into_iter()
            .filter(|name| name.ends_with("=-index.yaml"))
            .collect::<Vec<_>>()
    };
    // Both signs of the alphabet that are no letter or digit must have turned up.
    let has_both_signs = || {
        ['+', '-']
            .iter()
            .all(|&sign| indexes().iter().any(|name| name[..27].contains(sign)))
    };
    until("helm has left enough indexes", || {
        let before = indexes().len();
        let mut pull = helm(&scratch, &format!("pull web --repo {url}"))
            .stderr(Stdio::null())
            .start();
        until("helm writes its index", || {
            indexes().len() > before || pull.0.try_wait().unwrap().is_some()
        });
        drop(pull);
        has_both_signs()
    });

    assert!(
        scratch.once(ARGO).clean().actions().is_empty(),
        "they are not stale yet"
    );
    scratch.age(40);
    scratch.once(&format!("{ARGO} --stale-after 20ms")).clean();
    assert_eq!(scratch.list(CACHE), named);
    assert!(
        helm(&scratch, "search repo web")
            .ok()
            .contains("stable/web")
    );
}
