//! The pins file, which says what each URL of a spec must hold.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bootpack_bundle::Digest;
use bootpack_bundle::errors::WithCode;
use serde::{Deserialize, Serialize};

use super::{codes, limits};
use crate::files::{read_file, replace_file};

pub const DEFAULT_PINS_FILE: &str = "bootpack.pins.json";
const FORMAT: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub sha256: Digest,
    pub size: u64,
}

#[derive(Debug, Clone, Default)]
pub struct PinsFile {
    pub path: PathBuf,
    /// By URL, exactly as the spec has it.
    pub pins: BTreeMap<String, Pin>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored<Pins> {
    format: u32,
    pins: Pins,
}

impl PinsFile {
    /// A file that is missing or empty has no pins.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let bytes =
                if path.try_exists()? { read_file(path, limits::FILE_BYTES)? } else { Vec::new() };
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            if text.trim().is_empty() {
                return Ok(BTreeMap::new());
            }
            let format = serde_json::from_str::<serde_json::Value>(&text)?["format"].as_u64();
            ensure!(
                format.is_none_or(|format| format == u64::from(FORMAT)),
                "it is of a format that this bootpack does not read: upgrade bootpack"
            );
            Ok(serde_json::from_str::<Stored<_>>(&text)?.pins)
        };
        let cannot = || format!("cannot read the pins file {}", path.display());
        Ok(Self { path: path.to_owned(), pins: read().with_code(codes::BAD_PINS_FILE, cannot)? })
    }

    /// Sets one pin. The others are read again, since several specs can share the file.
    pub fn save_pin(path: &Path, url: &str, pin: Pin) -> Result<()> {
        let mut pins = Self::read(path)?.pins;
        pins.insert(url.to_owned(), pin);
        let text = serde_json::to_string_pretty(&Stored { format: FORMAT, pins })? + "\n";
        replace_file(path, text.as_bytes()).with_code(codes::BAD_PINS_FILE, || {
            format!("cannot write the pins file {}", path.display())
        })
    }
}
