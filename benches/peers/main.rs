//! tailbound beside its peers, in one run. Contenders take turns, so that they share any noise.

#[path = "../../tests/support/mod.rs"]
mod support;

mod archive;
mod argocd;
mod compaction;
mod files;
mod footprint;
mod scale;
mod streams;
mod summary;

use std::process::{Command, Stdio};
use std::time::Instant;

const CASES: &[(&str, fn())] = &[
    ("reaction", files::reaction),
    ("io", files::bytes_moved),
    ("pipe", streams::pipe),
    ("compact", compaction::compaction),
    ("shim", streams::shim),
    ("summary", summary::writer),
    ("pass", files::pass),
    ("idle", footprint::idle),
    ("storm", footprint::file_storm),
    ("writer", footprint::fast_writer),
    ("loss", files::lost_lines),
    ("scale", scale::scale),
    ("readers", scale::readers),
    ("archive", archive::archive),
    ("argocd", argocd::request),
];

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let names = Vec::from_iter(CASES.iter().map(|(name, _)| *name));
    assert!(
        wanted.iter().all(|name| names.contains(&name.as_str())),
        "the cases are {names:?}"
    );
    println!("| Work | tailbound | Peer |\n|---|---|---|");
    for (name, case) in CASES {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            support::privileged(nix::unistd::sync);
            case();
        }
    }
}

fn row(work: &str, ours: String, peer: String) {
    println!("| {work} | {ours} | {peer} |");
}

/// Milliseconds.
fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1000.0
}

fn time_command(command: &mut Command) -> f64 {
    time(|| {
        assert!(
            command.stdout(Stdio::null()).status().unwrap().success(),
            "{command:?}"
        )
    })
}

fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

/// The samples of each of `N` contenders, after one round to warm up.
fn take_turns<const N: usize>(
    rounds: usize,
    mut measure: impl FnMut(usize) -> f64,
) -> [Vec<f64>; N] {
    let mut samples: [Vec<f64>; N] = std::array::from_fn(|_| Vec::new());
    for round in 0..=rounds {
        for turn in 0..N {
            let contender = (round + turn) % N;
            let sample = measure(contender);
            samples[contender].extend((round > 0).then_some(sample));
        }
    }
    samples
}

/// The median time of each command.
fn race<const N: usize>(rounds: usize, mut commands: [Command; N]) -> [f64; N] {
    take_turns::<N>(rounds, |contender| time_command(&mut commands[contender]))
        .map(|samples| percentile(&samples, 50))
}
