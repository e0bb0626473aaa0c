//! bootpack's Terraform module, which this program carries so that both are of one release.

use std::path::Path;

use anyhow::Result;
use bootpack_bundle::ensure_with;

use super::folder::{File, Files, Folder, State};
use crate::codes;
use crate::spec::is_our_module;

pub const LOCAL_SOURCE: &str = "./bootpack";

macro_rules! files {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../terraform/", $name)))),*]
    };
}

pub const FILES: [(&str, &str); 7] = files![
    "metadata.yaml",
    "bucket.tf",
    "main.tf",
    "outputs.tf",
    "settings.tf",
    "variables.tf",
    "versions.tf"
];

pub fn our_module() -> Files {
    FILES.iter().map(|(name, text)| (name.into(), File::plain(*text))).collect()
}

/// The module beside a blueprint. One that someone has changed may stay, if it is whole.
pub fn beside(blueprint_folder: &Path) -> Result<Folder> {
    let path = blueprint_folder.join(LOCAL_SOURCE.trim_start_matches("./"));
    let is_whole = is_our_module(&path) && FILES.iter().all(|(name, _)| path.join(name).is_file());
    let folder = Folder::compare(path, our_module())?;
    ensure_with!(
        folder.state != State::Changed || is_whole,
        codes::FOLDER_IN_USE,
        "{} is not bootpack's whole Terraform module; move it, or name the module with --source",
        folder.path.display()
    );
    Ok(folder)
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
