//! The Prometheus metrics.
//!
//! Every series that can be foreseen exists from the start. That costs some memory, but `increase`
//! misses the first event of a series that appears with it.

use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, Registry, TextEncoder,
};

use super::outcome::ActionKind;
use crate::config::RootSpec;
use crate::display;
use crate::error::Reason;

pub struct Metrics {
    registry: Registry,
    pub(super) truncations: IntCounter,
    pub dropped_bytes: IntCounter,
    pub(super) repairs: IntCounterVec,
    pub(super) reclaimed_bytes: IntCounter,
    pub(super) errors: IntCounterVec,
    pub(super) findings: IntGaugeVec,
    /// One for each root.
    pub(super) dir_bytes: Vec<IntGauge>,
    pub(super) volume_free_bytes: Vec<IntGauge>,
    pub(super) volume_size_bytes: Vec<IntGauge>,
    pub archived_bytes: IntCounter,
    pub archive_bytes: IntGauge,
    pub archive_gap_bytes: IntCounter,
    pub shim_runs: IntCounterVec,
    pub shim_truncations: IntCounterVec,
    pub shim_failures: IntCounterVec,
    pub shim_run_seconds: HistogramVec,
    pub shim_peak_bytes: HistogramVec,
    pub(super) log_lines_dropped: IntCounter,
    pub reaction: Histogram,
    pub sweep_duration: Histogram,
    pub last_sweep: Gauge,
    pub watch_overflows: IntCounter,
}

fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a valid metric");
    registry
        .register(Box::new(metric.clone()))
        .expect("a name of its own");
    metric
}

fn mebibytes(count: u32) -> f64 {
    f64::from(count) * 1024.0 * 1024.0
}

impl Metrics {
    pub fn new(roots: &[RootSpec]) -> Metrics {
        let registry =
            Registry::new_custom(Some("tailbound".into()), None).expect("a valid prefix");
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let counters =
            |name, help, labels| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let gauges =
            |name, help, labels| add(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let histogram = |name, help, buckets: &[f64]| {
            add(
                &registry,
                Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets.into())),
            )
        };
        let histogram_by_program = |name, help, buckets: &[f64]| {
            let options = HistogramOpts::new(name, help).buckets(buckets.into());
            add(&registry, HistogramVec::new(options, &["program"]))
        };
        let for_each_root = |name, help| {
            let gauges = gauges(name, help, &["dir"]);
            let of = |root: &RootSpec| gauges.with_label_values(&[display::name(&root.path)]);
            roots.iter().map(of).collect()
        };

        let dir_bytes = gauges(
            "dir_bytes",
            "Allocated bytes below a root at the last sweep.",
            &["role", "dir"],
        );
        gauges(
            "build_info",
            "Always 1, with the version as a label.",
            &["version"],
        )
        .with_label_values(&[env!("CARGO_PKG_VERSION")])
        .set(1);
        let metrics = Metrics {
            truncations: counter(
                "truncations_total",
                "Times that a file was bounded or had its head freed.",
            ),
            dropped_bytes: counter("dropped_bytes_total", "Bytes of output that were dropped."),
            repairs: counters(
                "repairs_total",
                "Repairs and removals that were made.",
                &["kind"],
            ),
            reclaimed_bytes: counter(
                "reclaimed_bytes_total",
                "Allocated bytes that removals freed.",
            ),
            errors: counters("errors_total", "Findings that were opened.", &["reason"]),
            findings: gauges("findings", "Findings that are open.", &["reason"]),
            dir_bytes: roots
                .iter()
                .map(|root| {
                    dir_bytes.with_label_values(&[root.role.name(), &display::name(&root.path)])
                })
                .collect(),
            volume_free_bytes: for_each_root(
                "volume_free_bytes",
                "Bytes that are free on the filesystem of a root.",
            ),
            volume_size_bytes: for_each_root(
                "volume_size_bytes",
                "Size of the filesystem of a root.",
            ),
            archived_bytes: counter(
                "archived_bytes_total",
                "Bytes of output that were archived, before compression.",
            ),
            archive_bytes: add(
                &registry,
                IntGauge::new("archive_bytes", "Space that the archive takes."),
            ),
            archive_gap_bytes: counter(
                "archive_gap_bytes_total",
                "Bytes that were dropped without reaching the archive.",
            ),
            shim_runs: counters("shim_runs_total", "Runs that shims reported.", &["program"]),
            shim_truncations: counters(
                "shim_truncations_total",
                "Streams that shims cut.",
                &["program"],
            ),
            shim_failures: counters(
                "shim_failures_total",
                "Runs of shims that did not succeed.",
                &["program", "outcome"],
            ),
            shim_run_seconds: histogram_by_program(
                "shim_run_seconds",
                "Length of a run of a shim.",
                &[
                    0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 90.0, 300.0, 900.0,
                ],
            ),
            shim_peak_bytes: histogram_by_program(
                "shim_peak_bytes",
                "The most memory that one process of a run had resident.",
                &[16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192].map(mebibytes),
            ),
            log_lines_dropped: counter(
                "log_lines_dropped_total",
                "Log lines that a stalled reader had no room for.",
            ),
            reaction: histogram(
                "reaction_seconds",
                "Time from an event to the end of the action that it led to.",
                &[
                    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0,
                ],
            ),
            sweep_duration: histogram(
                "sweep_duration_seconds",
                "Length of a pass over all roots.",
                &[0.001, 0.01, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0],
            ),
            last_sweep: add(
                &registry,
                Gauge::new(
                    "last_sweep_timestamp_seconds",
                    "When the last pass over all roots ended.",
                ),
            ),
            watch_overflows: counter(
                "watch_overflows_total",
                "Times that events were lost and a sweep took over.",
            ),
            registry,
        };
        for kind in ActionKind::REPAIRS {
            metrics.repairs.with_label_values(&[kind.name()]);
        }
        for reason in Reason::of_findings() {
            metrics.errors.with_label_values(&[reason.name()]);
        }
        metrics
    }

    pub(super) fn encode(&self) -> String {
        // These have their usual names, without the registry's prefix.
        let process = ProcessCollector::for_self().collect();
        TextEncoder::new()
            .encode_to_string(&[self.registry.gather(), process].concat())
            .expect("metrics that were gathered")
    }
}
