//! The build script. Both of its jobs move work from every start of tailbound to the build.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

const PRESETS: &str = "src/config/presets";
const LAYOUT: &str = "src/layout.ld";

fn main() -> Result<(), Box<dyn Error>> {
    convert_presets()?;
    group_code()
}

/// Converts each built-in rule file from YAML to JSON, so that no shim has to parse YAML.
fn convert_presets() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PRESETS}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for entry in fs::read_dir(PRESETS)? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if name.extension().is_none_or(|extension| extension != "yaml") {
            continue;
        }
        let text = fs::read_to_string(entry.path())?;
        let mut rules: Vec<Value> = serde_saphyr::from_str(&text)
            .map_err(|error| format!("{}: {error}", name.display()))?;
        // The rules of a root become a string, which is parsed only if it is needed.
        for nested in rules.iter_mut().filter_map(|rule| rule.get_mut("rules")) {
            *nested = nested.to_string().into();
        }
        fs::write(
            out.join(name.with_extension("json")),
            serde_json::to_string(&rules)?,
        )?;
    }
    Ok(())
}

/// Links a release with the script that keeps rarely used code out of resident memory.
fn group_code() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={LAYOUT}");
    if env::var("PROFILE")? == "release" {
        let script = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(LAYOUT);
        println!("cargo::rustc-link-arg=-T{}", script.display());
    }
    Ok(())
}
