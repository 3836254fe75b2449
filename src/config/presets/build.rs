//! The build script: converts each built-in rule file from YAML to JSON.
//!
//! The YAML parser is built twice for this, but no shim has to run it at its start.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const SOURCES: &str = "src/config/presets";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCES}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for entry in fs::read_dir(SOURCES)? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if name.extension().is_some_and(|it| it == "yaml") {
            let text = fs::read_to_string(entry.path())?;
            let rules: serde_json::Value = serde_saphyr::from_str(&text)
                .map_err(|error| format!("{}: {error}", name.display()))?;
            fs::write(out.join(name.with_extension("json")), rules.to_string())?;
        }
    }
    Ok(())
}
