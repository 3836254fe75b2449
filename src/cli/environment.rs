//! Reads what the settings need from outside: variables, rule files and the working directory.
//!
//! This is the only I/O behind the settings, and it happens once. A changed rule file takes effect
//! at the next start.

use std::io;
use std::io::Read;
use std::path::Path;

use crate::config::{Input, PREFIX, Settings};

pub fn input() -> Input {
    let variables = std::env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    Input {
        variables: variables.collect(),
        read_file,
        ..Input::default()
    }
}

pub fn load(input: &Input) -> Settings {
    // A deleted working directory has no path, but must not stop a shim.
    let cwd = std::env::current_dir().unwrap_or_else(|_| "/proc/self/cwd".into());
    Settings::load(input, &cwd)
}

fn read_file(path: &Path, most: u64) -> io::Result<String> {
    io::read_to_string(std::fs::File::open(path)?.take(most))
}
