//! tailbound bounds a manifest generator's output and repairs its volume.

pub mod bound;

/// Runs the command line.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
