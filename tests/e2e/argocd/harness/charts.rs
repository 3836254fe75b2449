//! A Helm chart repository on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::{Source, config_map};
use crate::support::*;

pub struct Charts {
    pub url: String,
}

impl Charts {
    /// Serves the directory `site` until the tests end.
    pub fn serve(scratch: &Scratch) -> Charts {
        let site = scratch.mkdir("site");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<String> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let name = head.first().and_then(|line| line.split([' ', '/']).nth(2));
                let _ = match std::fs::read(site.join(name.unwrap_or_default())) {
                    Ok(body) => stream.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat()),
                    Err(_) => stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
                };
            }
        });
        Charts { url }
    }

    /// Publishes version 1.0.0 of a chart that renders `chart-NAME`, with whatever else was
    /// written to `charts/NAME`.
    pub fn publish(&self, scratch: &Scratch, name: &str) -> Source {
        let write = |path: &str, content| scratch.write(format!("charts/{name}/{path}"), content);
        write(
            "Chart.yaml",
            format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"),
        );
        write("values.yaml", format!("mark: chart-{name}\n"));
        write(
            "templates/release.yaml",
            config_map("release", "{{ .Values.mark }}"),
        );
        let url = &self.url;
        scratch
            .sh(&format!(
                "helm package charts/{name} -d site; helm repo index site --url {url}"
            ))
            .ok();
        Source {
            url: url.clone(),
            revision: "1.0.0".into(),
            chart: name.into(),
            ..Source::default()
        }
    }
}
