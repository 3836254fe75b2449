//! `tailbound inject`: prints manifests with tailbound added or taken out.
//!
//! All input is read and edited before anything is printed. That costs memory, but Helm or kubectl
//! never gets half a result.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::print::{print, warn};
use crate::config::{Origin, PREFIX, Settings};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::inject::{self, Request};

const MAX_INPUT_BYTES: u64 = 64 << 20;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The image of tailbound, as your cluster pulls it
    #[arg(long, required_unless_present = "remove", value_parser = image)]
    image: Option<String>,
    /// Add the sidecar alone, and leave the generator's container as it is
    #[arg(long)]
    no_shims: bool,
    /// Set no uid or gid that the generator's container does not set
    #[arg(long)]
    openshift: bool,
    /// A setting for the sidecar and the shims, such as DRY_RUN=true
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Take tailbound out
    #[arg(long, conflicts_with_all = ["image", "no_shims", "openshift", "set"])]
    remove: bool,
    /// Manifests as YAML or JSON; stdin if it is missing or -
    file: Option<PathBuf>,
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if !text.chars().all(is_allowed) || text.split(['/', ':', '@']).next_back() == Some("") {
        return Err("expected an image, such as registry.example/tailbound:TAG");
    }
    if text.starts_with(['/', ':', '@']) {
        return Err("expected a registry or a name at its start");
    }
    Ok(text.into())
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let name = name.strip_prefix(PREFIX).unwrap_or(name);
    Ok((format!("{PREFIX}{name}"), value.into()))
}

pub fn run(settings: &Settings, options: &Options) -> Result<ExitCode> {
    let file = options.file.as_deref();
    let Some(image) = &options.image else {
        print(inject::remove(&read(file)?)?)?;
        return Ok(ExitCode::SUCCESS);
    };
    let request = Request {
        image: image.clone(),
        shims: !options.no_shims,
        openshift: options.openshift,
        variables: variables(settings, options),
    };
    request.check()?;
    let (output, notes) = inject::add(&read(file)?, &request)?;
    notes.iter().for_each(warn);
    print(output)?;
    Ok(ExitCode::SUCCESS)
}

/// The variables to put in the pod: those of `--set`, and of flags such as `--dry-run`. If both
/// name a setting, `--set` wins. The environment of this process is ignored.
fn variables(settings: &Settings, options: &Options) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, setting) in &settings.effective {
        if setting.origin == Origin::Flag {
            variables.insert(format!("{PREFIX}{name}"), setting.value.clone());
        }
    }
    variables.extend(options.set.iter().cloned());
    variables
}

fn read(file: Option<&Path>) -> Result<String> {
    let source: Box<dyn Read> = match file {
        Some(path) if path != Path::new("-") => {
            Box::new(File::open(path).context(format!("open {}", display::name(path)))?)
        }
        _ => Box::new(io::stdin()),
    };
    let mut bytes = Vec::new();
    let mut source = source.take(MAX_INPUT_BYTES + 1);
    source.read_to_end(&mut bytes).context("read the input")?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        let why = format!("the input is over {} MiB", MAX_INPUT_BYTES >> 20);
        return Err(Error::new(Reason::BadRequest, why));
    }
    String::from_utf8(bytes).map_err(|error| {
        let why = format!("the input is not UTF-8, so save it as that: {error}");
        Error::new(Reason::BadRequest, why)
    })
}
