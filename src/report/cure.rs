//! What a person can do about each kind of finding.
//!
//! These fit the usual cause. Code that knows a more exact one gives its error a cure of its own.

use crate::error::{Error, Reason};

pub fn cure(error: &Error) -> &str {
    error.cure.as_deref().unwrap_or(usual_cure(error.reason))
}

fn usual_cure(reason: Reason) -> &'static str {
    match reason {
        Reason::Forbidden => {
            "if the path is another user's, give tailbound's container that runAsUser and \
             runAsGroup; otherwise check its mode and the pod's security policy"
        }
        Reason::ReadOnlyFilesystem => "mount the volume in tailbound's container, without readOnly",
        Reason::NotFound => "check the path against the volumeMounts of tailbound's container",
        Reason::InsufficientStorage => {
            "make the volume larger, or let old entries go with TAILBOUND_MIN_FREE or a budget"
        }
        Reason::RequestEntityTooLarge => "make the object smaller, or split it",
        Reason::AnnotationTooLarge => {
            "if you use client-side apply, use --server-side (Argo CD: ServerSideApply=true)"
        }
        Reason::Invalid => {
            "correct the program that writes the file, or list it in TAILBOUND_EXCLUDE"
        }
        Reason::Oversized => {
            "list it in TAILBOUND_EXCLUDE if its size is expected; only if it is a log whose start \
             may be lost, give it a rule with treatAs: log"
        }
        Reason::HardLinked => {
            "copy the file instead of linking it, or list it in TAILBOUND_EXCLUDE"
        }
        Reason::Busy => "nothing, unless it lasts: then find out why the process still holds it",
        Reason::Pinned => "nothing, or move what pins the tree out of it",
        Reason::ClockSkew => "check the node's clock, or reset the time with touch",
        Reason::DeletedCwd => {
            "restart its container, or name the process in TAILBOUND_RESTART_PROCESSES"
        }
        Reason::ProcessesHidden => {
            "keep TAILBOUND_STALE_AFTER above the longest job, or have each job flock its directory"
        }
        Reason::SizeUnknown => "nothing: a clone is measured when its generator next opens it",
        Reason::OverBudget => {
            "raise TAILBOUND_CACHE_MAX_BYTES and the volume's sizeLimit, or lower \
             TAILBOUND_CACHE_IDLE_AFTER, but not below the generator's timeout"
        }
        Reason::WatchLimit => {
            "raise the node's fs.inotify limits, or list large trees in TAILBOUND_EXCLUDE"
        }
        Reason::TooManyOpenFiles => "raise the container's limit on open files",
        Reason::Unsupported => {
            "use a volume on ext4, xfs or tmpfs, or run the writer with tailbound exec"
        }
        Reason::DataLoss => {
            "have the writer open a new file for each run instead of truncating this one"
        }
        Reason::BadRequest => "correct the directory in tailbound's settings",
        Reason::ArchiveGap => {
            "give TAILBOUND_ARCHIVE_DIR a writable volume with room for \
             TAILBOUND_ARCHIVE_MAX_BYTES, and tailbound enough processor time"
        }
        Reason::Sparse => "read it with tailbound bound, or have the log shipper close it",
        Reason::UnsafeWriter => {
            "have the writer append, or give the file a rule with treatAs: data"
        }
        Reason::BrokenRepository => {
            "check that its remote and credentials work; if it is damaged, remove it so that it \
             is cloned again"
        }
        Reason::ShimBypassed => "install the shim, and put its directory first on PATH",
        _ => "see the message; tailbound tries again at each sweep",
    }
}
