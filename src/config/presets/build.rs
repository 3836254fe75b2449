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
            let mut rules: serde_json::Value = serde_saphyr::from_str(&text)
                .map_err(|error| format!("{}: {error}", name.display()))?;
            // The rules of a root become a string, which is parsed only if it is needed.
            for rule in rules.as_array_mut().into_iter().flatten() {
                if let Some(nested) = rule.get_mut("rules") {
                    *nested = nested.to_string().into();
                }
            }
            fs::write(out.join(name.with_extension("json")), rules.to_string())?;
        }
    }
    Ok(())
}
