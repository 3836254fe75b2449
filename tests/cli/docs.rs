//! Holds the README and the reference pages to the product.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::*;

fn project(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn page(path: impl AsRef<Path>) -> String {
    privileged(|| std::fs::read_to_string(project(path)).unwrap())
}

/// The first two cells of each table row that starts with code, without their backticks.
fn rows(page: &str) -> impl Iterator<Item = (String, String)> {
    page.lines()
        .filter(|line| line.starts_with("| `") && !line.contains("…` |"))
        .map(|line| {
            let mut cells = line
                .split('|')
                .skip(1)
                .map(|cell| cell.trim().replace('`', ""));
            (cells.next().unwrap(), cells.next().unwrap())
        })
}

#[test]
fn the_settings_page_has_every_flag_with_its_default() {
    let scratch = Scratch::new();
    let help = scratch.tailbound("--help").ok();
    let report: serde_json::Value = serde_json::from_str(
        &scratch
            .tailbound("doctor --json --work-dirs w")
            .env("TAILBOUND_LISTEN", "")
            .ok(),
    )
    .unwrap();
    let flags = help
        .split("Settings:")
        .nth(1)
        .unwrap()
        .lines()
        .filter_map(|line| line.trim().strip_prefix("--"));
    let settings = flags.map(|flag| {
        let name = flag
            .split([' ', '['])
            .next()
            .unwrap()
            .replace('-', "_")
            .to_uppercase();
        let set = &report["settings"][&name];
        let default = if set["origin"] == "default" {
            set["value"].as_str().unwrap()
        } else {
            ""
        };
        (name, default.to_owned())
    });
    assert_eq!(
        rows(&page("docs/settings.md")).collect::<BTreeSet<_>>(),
        settings.collect()
    );
}

#[test]
fn the_commands_page_has_every_command_with_its_own_flags() {
    let scratch = Scratch::new();
    let (help, page) = (scratch.tailbound("--help").ok(), page("docs/commands.md"));
    let headings: Vec<&str> = page
        .lines()
        .filter_map(|line| line.strip_prefix("## `tailbound "))
        .collect();
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .map_while(|line| line.split_whitespace().next());
    let commands: Vec<&str> = listed.filter(|name| *name != "help").collect();
    assert_eq!(headings.len(), commands.len());
    for (heading, command) in headings.iter().zip(commands) {
        let help = scratch.tailbound(&format!("{command} --help")).ok();
        let flags = |text: &str| -> BTreeSet<String> {
            let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
            words
                .filter(|word| word.len() > 2 && word.starts_with("--") && *word != "--help")
                .map(Into::into)
                .collect()
        };
        assert!(heading.starts_with(command));
        assert_eq!(
            flags(heading),
            flags(help.split("Settings:").next().unwrap())
        );
    }
}

#[test]
fn the_http_page_has_every_route_metric_and_label_value() {
    let scratch = Scratch::new();
    let daemon = scratch.daemon("--output-dirs out --preset kapp-controller --root volume");
    let (reasons, page) = (page("docs/troubleshooting.md"), page("docs/http.md"));
    let metrics = daemon.get("/metrics").1;
    let served = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE tailbound_")?.split_once(' '));
    let listed =
        rows(&page).filter(|(_, kind)| ["counter", "gauge", "histogram"].contains(&kind.as_str()));
    assert_eq!(
        listed
            .map(|(name, kind)| (name.split('{').next().unwrap().to_owned(), kind))
            .collect::<BTreeSet<_>>(),
        served
            .map(|(name, kind)| (name.to_owned(), kind.to_owned()))
            .collect()
    );
    for (label, page) in [("reason=\"", &reasons), ("kind=\"", &page)] {
        for value in metrics
            .split(label)
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap())
        {
            assert!(page.contains(&format!("`{value}`")), "{value}");
        }
    }
    daemon
        .status()
        .as_object()
        .unwrap()
        .keys()
        .for_each(|key| assert!(page.contains(&format!("`{key}`")), "{key}"));
    let routes = rows(&page)
        .filter(|(path, _)| path.starts_with('/'))
        .map(|(path, _)| daemon.get(&path).0);
    assert_eq!(routes.collect::<Vec<_>>(), [200; 6]);
}

/// The text of each fenced block in this language.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let opening = format!("```{language}\n");
    let starts = page.split(&opening).skip(1);
    starts
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// Runs `setup` and the commands of a console example, and compares their output with what it shows.
/// Each caller gives its own `network`, so that no other test or daemon has the port.
fn assert_prints_what_it_shows(setup: &str, example: &str, network: u32) {
    let scratch = Scratch::new();
    let (commands, shown): (Vec<&str>, Vec<&str>) = example
        .split_inclusive('\n')
        .partition(|line| line.starts_with("$ "));
    assert!(!shown.is_empty());
    let script: String = commands.iter().map(|line| &line[2..]).collect();
    let id = std::process::id();
    let listen = format!(
        "127.{}.{}.{}:9847",
        network + (id >> 16),
        id >> 8 & 255,
        id & 255
    );
    let mut shell = scratch.sh(&format!(
        "PATH=$PWD:$PATH; trap 'kill $! 2>/dev/null || true' EXIT\n{setup}{script}"
    ));
    assert_eq!(shell.env("TAILBOUND_LISTEN", listen).ok(), shown.concat());
}

#[test]
fn the_readme_example_prints_what_it_shows() {
    assert_prints_what_it_shows("", &blocks(&page("README.md"), "console")[0], 64);
}

#[test]
fn the_examples_of_bounding_a_job_print_what_they_show() {
    let jobs = page("docs/jobs.md");
    let mut sections = jobs.split("\n## ");
    let job = sections.find(|it| it.starts_with("Bound a job")).unwrap();
    let examples = blocks(job, "console").concat();
    assert_prints_what_it_shows(&blocks(job, "sh")[0], &examples, 128);
}

#[test]
fn every_example_of_rules_is_valid() {
    let scratch = Scratch::new();
    let examples = blocks(&page("docs/rules.md"), "yaml");
    assert_eq!(examples.len(), 2);
    for example in examples {
        scratch.write("rules.yaml", example);
        scratch.once("--rules-file rules.yaml --output-dirs out --root volume");
    }
}

#[test]
fn every_link_leads_somewhere() {
    let docs = std::fs::read_dir(project("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for path in docs.chain(["README.md", "CHANGELOG.md"].map(project)) {
        let text = page(&path);
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(target.exists(), "{path:?} links to {link}");
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(['`', '\'', ',', '.', '"', ':'], "")
            };
            let has_anchor = || {
                page(&target)
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(
                anchor.is_empty() || has_anchor(),
                "{path:?} links to {link}"
            );
        }
    }
}
