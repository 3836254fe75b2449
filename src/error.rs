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
    ($($name:ident = $code:literal,)*) => {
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
        }
    };
}

reasons! {
    BadRequest = 400,
    Unauthorized = 401,
    Forbidden = 403,
    NotFound = 404,
    MethodNotAllowed = 405,
    NotAcceptable = 406,
    Conflict = 409,
    AlreadyExists = 409,
    Gone = 410,
    Expired = 410,
    RequestEntityTooLarge = 413,
    UnsupportedMediaType = 415,
    Invalid = 422,
    TooManyRequests = 429,
    InternalError = 500,
    ServerTimeout = 500,
    ServiceUnavailable = 503,
    Timeout = 504,
    Unknown = 500,
    // The rest are tailbound's own.
    InvalidSettings = 400,
    ReadOnlyFilesystem = 403,
    HardLinked = 409,
    Busy = 409,
    Pinned = 409,
    ClockSkew = 409,
    DeletedCwd = 410,
    Oversized = 413,
    AnnotationTooLarge = 413,
    DataLoss = 500,
    ArchiveGap = 500,
    Sparse = 409,
    UnsafeWriter = 409,
    BrokenRepository = 409,
    ShimBypassed = 424,
    Unsupported = 501,
    ProcessesHidden = 501,
    SizeUnknown = 501,
    TooManyOpenFiles = 503,
    WatchLimit = 503,
    InsufficientStorage = 507,
    OverBudget = 507,
}

impl Reason {
    /// Those that a finding can have. The rest come from API replies, HTTP requests and notes.
    pub const OF_FINDINGS: [Reason; 28] = {
        use Reason::*;
        [
            BadRequest,
            Forbidden,
            NotFound,
            Conflict,
            AlreadyExists,
            RequestEntityTooLarge,
            Invalid,
            InternalError,
            ServiceUnavailable,
            Timeout,
            ReadOnlyFilesystem,
            HardLinked,
            Busy,
            Pinned,
            ClockSkew,
            DeletedCwd,
            Oversized,
            DataLoss,
            Unsupported,
            TooManyOpenFiles,
            WatchLimit,
            InsufficientStorage,
            OverBudget,
            ArchiveGap,
            Sparse,
            UnsafeWriter,
            BrokenRepository,
            ShimBypassed,
        ]
    };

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
