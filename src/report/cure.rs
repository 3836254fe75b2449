//! What a person can do about each kind of finding.

use crate::error::Reason;

pub fn cure(reason: Reason) -> &'static str {
    match reason {
        Reason::Forbidden => {
            "give tailbound's container the runAsUser and runAsGroup of the generator that owns the path"
        }
        Reason::ReadOnlyFilesystem => "mount the volume in tailbound's container, without readOnly",
        Reason::NotFound => "check the path against the volumeMounts of tailbound's container",
        Reason::InsufficientStorage => "free space on the volume, or raise its sizeLimit",
        Reason::RequestEntityTooLarge => "make the object smaller, or split it",
        Reason::AnnotationTooLarge => "apply it with --server-side (Argo CD: ServerSideApply=true)",
        Reason::Invalid => "mend the program that writes the file, or list it in TAILBOUND_EXCLUDE",
        Reason::Oversized => {
            "list it in TAILBOUND_EXCLUDE if its size is expected, or name it *.log if it is text"
        }
        Reason::HardLinked => {
            "copy the file instead of linking it, or list it in TAILBOUND_EXCLUDE"
        }
        Reason::Busy => "nothing, unless it lasts: then end the process that holds it",
        Reason::Pinned => "nothing, or move what pins the tree out of it",
        Reason::ClockSkew => "check the node's clock, or reset the time with touch",
        Reason::DeletedCwd => {
            "restart its container, or name the process in TAILBOUND_RESTART_PROCESSES"
        }
        Reason::ProcessesHidden => {
            "set shareProcessNamespace: true on the pod, and run tailbound with the generator's uid and gid"
        }
        Reason::SizeUnknown => "nothing: a clone is measured when its generator next opens it",
        Reason::OverBudget => {
            "raise TAILBOUND_CACHE_MAX_BYTES and the volume's sizeLimit, or lower TAILBOUND_CACHE_IDLE_AFTER"
        }
        Reason::WatchLimit => {
            "raise the node's fs.inotify limits, or list large trees in TAILBOUND_EXCLUDE"
        }
        Reason::TooManyOpenFiles => "raise the container's limit on open files",
        Reason::Unsupported => "use a volume on ext4, xfs or tmpfs, such as an emptyDir",
        Reason::DataLoss => {
            "have the writer open a new file for each run instead of truncating this one"
        }
        Reason::BadRequest => "correct the directory in tailbound's settings",
        _ => "see the message; tailbound tries again at each sweep",
    }
}
