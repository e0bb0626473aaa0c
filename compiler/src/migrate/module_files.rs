//! bootpack's Terraform module, which this program carries so that both are of one release.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;

use crate::codes;
use crate::spec::is_our_module;

/// Where the Toolkit has its own module.
pub const BUILT_IN_SOURCE: &str = "modules/scripts/startup-script";
pub const LOCAL_SOURCE: &str = "./bootpack";

macro_rules! files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../terraform/", $name)))),*]
    };
}

/// The first marks the folder as ours, so that a later run knows one that was left unfinished.
pub const FILES: [(&str, &str); 7] = files![
    "metadata.yaml",
    "bucket.tf",
    "main.tf",
    "outputs.tf",
    "settings.tf",
    "variables.tf",
    "versions.tf"
];

pub fn write_to(folder: &Path) -> Result<()> {
    let write = || {
        fs::create_dir_all(folder)?;
        FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
    };
    write().with_code(codes::LOCAL_FILE, || format!("cannot write to {}", folder.display()))
}

/// The copy of the module beside a blueprint.
pub enum LocalModule {
    Missing(PathBuf),
    Current,
    /// Of another release, or changed by someone.
    Different(PathBuf),
}

impl LocalModule {
    pub fn beside(blueprint_folder: &Path) -> Result<Self> {
        let folder = blueprint_folder.join(LOCAL_SOURCE.trim_start_matches("./"));
        if folder.symlink_metadata().is_err() {
            return Ok(Self::Missing(folder));
        }
        ensure_with!(
            is_our_module(&folder),
            codes::FOLDER_IN_USE,
            "{} is not bootpack's Terraform module; move it, or name the module with --source",
            folder.display()
        );
        let is_current = |(name, text): &(&str, &str)| {
            let found = fs::read_to_string(folder.join(name));
            found.is_ok_and(|found| found.lines().eq(text.lines()))
        };
        Ok(if FILES.iter().all(is_current) { Self::Current } else { Self::Different(folder) })
    }

    /// Returns the folder, if it had to be made.
    pub fn create(&self) -> Result<Option<&Path>> {
        let Self::Missing(folder) = self else { return Ok(None) };
        write_to(folder).map(|()| Some(folder.as_path()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_of_the_module_is_carried() {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../terraform");
        for file in folder.read_dir().unwrap().map(|it| it.unwrap().file_name()) {
            assert!(file == "README.md" || FILES.iter().any(|(name, _)| file == *name), "{file:?}");
        }
    }
}
