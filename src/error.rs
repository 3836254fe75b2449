//! One error type, whose reason travels from the system call or API reply to the log, the metric
//! and the exit code.
//!
//! Programs act on the reasons, so those are few and fixed. All detail is in the message.

use std::borrow::Cow;
use std::fmt::Display;
use std::io;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

macro_rules! reasons {
    ($($name:ident = ($code:literal, $of_findings:literal),)*) => {
        /// Why something failed. Where Kubernetes has a name for it, this is that name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Reason { $($name,)* }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$name,)*];

            pub fn name(self) -> &'static str {
                match self { $(Reason::$name => stringify!($name),)* }
            }

            /// The `code` of a `Status`.
            pub fn code(self) -> u16 {
                match self { $(Reason::$name => $code,)* }
            }

            /// Those that a finding can have. The rest come from API replies, HTTP requests and notes.
            pub fn of_findings() -> impl Iterator<Item = Reason> {
                let is_of_findings = |reason: &Reason| match reason { $(Reason::$name => $of_findings,)* };
                Reason::ALL.iter().copied().filter(is_of_findings)
            }
        }
    };
}

// Each with its code, and whether a finding can have it.
reasons! {
    BadRequest = (400, true),
    Unauthorized = (401, false),
    Forbidden = (403, true),
    NotFound = (404, true),
    MethodNotAllowed = (405, false),
    NotAcceptable = (406, false),
    Conflict = (409, true),
    AlreadyExists = (409, true),
    Gone = (410, false),
    Expired = (410, false),
    RequestEntityTooLarge = (413, true),
    UnsupportedMediaType = (415, false),
    Invalid = (422, true),
    TooManyRequests = (429, false),
    InternalError = (500, true),
    ServerTimeout = (500, false),
    ServiceUnavailable = (503, true),
    Timeout = (504, true),
    Unknown = (500, false),
    // The rest are tailbound's own.
    InvalidSettings = (400, false),
    ReadOnlyFilesystem = (403, true),
    HardLinked = (409, true),
    Busy = (409, true),
    Pinned = (409, true),
    ClockSkew = (409, true),
    DeletedCwd = (410, true),
    Oversized = (413, true),
    AnnotationTooLarge = (413, false),
    DataLoss = (500, true),
    ArchiveGap = (500, true),
    Sparse = (409, true),
    UnsafeWriter = (409, true),
    BrokenRepository = (409, true),
    ShimBypassed = (424, true),
    Unsupported = (501, true),
    ProcessesHidden = (501, false),
    SizeUnknown = (501, false),
    TooManyOpenFiles = (503, true),
    WatchLimit = (503, true),
    InsufficientStorage = (507, true),
    OverBudget = (507, true),
}

impl Reason {
    pub fn named(name: &str) -> Option<Reason> {
        Reason::ALL
            .iter()
            .copied()
            .find(|reason| reason.name() == name)
    }

    /// Whether only a process that watches or acts can come upon it, and a dry run cannot.
    pub fn needs_a_daemon(self) -> bool {
        use Reason::*;
        matches!(
            self,
            ArchiveGap | DataLoss | ShimBypassed | UnsafeWriter | WatchLimit
        )
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Reason::InvalidSettings => 2,
            Reason::RequestEntityTooLarge => 3,
            Reason::Invalid => 4,
            _ => 1,
        }
    }

    fn of(error: &io::Error) -> Reason {
        match Errno::from_raw(error.raw_os_error().unwrap_or(0)) {
            Errno::EACCES | Errno::EPERM => Reason::Forbidden,
            Errno::EROFS => Reason::ReadOnlyFilesystem,
            Errno::ENOSPC | Errno::EDQUOT => Reason::InsufficientStorage,
            Errno::ENOENT | Errno::ESRCH | Errno::ESTALE => Reason::NotFound,
            Errno::EEXIST | Errno::EADDRINUSE => Reason::AlreadyExists,
            Errno::EMFILE | Errno::ENFILE => Reason::TooManyOpenFiles,
            Errno::EAGAIN | Errno::EBUSY | Errno::ETXTBSY => Reason::Busy,
            Errno::EOPNOTSUPP | Errno::ENOSYS => Reason::Unsupported,
            Errno::ENOTEMPTY => Reason::Conflict,
            Errno::EXDEV => Reason::Pinned,
            Errno::ENOTDIR | Errno::EISDIR | Errno::ELOOP | Errno::ENAMETOOLONG => {
                Reason::BadRequest
            }
            Errno::ECONNREFUSED | Errno::ECONNRESET => Reason::ServiceUnavailable,
            Errno::ETIMEDOUT => Reason::Timeout,
            _ if error.kind() == io::ErrorKind::InvalidFilename => Reason::BadRequest,
            _ => Reason::InternalError,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
    /// What a person can do, where the usual cure of its reason would not help.
    pub cure: Option<Cow<'static, str>>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(reason: Reason, message: impl Into<String>) -> Error {
        Error {
            reason,
            message: message.into(),
            cure: None,
        }
    }

    pub fn with_cure(self, cure: impl Into<Cow<'static, str>>) -> Error {
        Error {
            cure: Some(cure.into()),
            ..self
        }
    }

    /// `verb` completes "cannot …".
    pub fn io(verb: impl Display, error: &io::Error) -> Error {
        Error::new(Reason::of(error), format!("cannot {verb}: {error}"))
    }

    /// This error as a Kubernetes `Status` object.
    pub fn status(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "code": self.reason.code(),
            "reason": self.reason,
            "message": self.message,
        })
    }
}

/// Says what a failed system call was for.
pub trait ErrorContext<T> {
    /// `verb` completes "cannot …".
    fn context(self, verb: impl Display) -> Result<T>;
}

impl<T, E: Into<io::Error>> ErrorContext<T> for Result<T, E> {
    fn context(self, verb: impl Display) -> Result<T> {
        self.map_err(|error| Error::io(verb, &error.into()))
    }
}
