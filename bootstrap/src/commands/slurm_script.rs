//! The start-up script that the Toolkit's Slurm keeps on a VM, and refreshes after each deploy.

use std::fs;
use std::path::{Path, PathBuf};

use bootpack_bundle::stub::Stub;

const SCRIPTS: &str = "/slurm/custom_scripts";

/// `role` is the VM's `slurm_instance_role`. `None` unless it has one script, and that is a stub.
pub fn stub(role: &str) -> Option<Stub> {
    let (folder, name) = match role {
        "compute" => ("nodeset.d", "ghpc_nodeset_startup.sh"),
        "login" => ("login.d", "ghpc_startup.sh"),
        "controller" => ("controller.d", "ghpc_startup.sh"),
        _ => return None,
    };
    let [path] = &find(&Path::new(SCRIPTS).join(folder), name)[..] else { return None };
    Stub::parse(&fs::read(path).ok()?)
}

/// Slurm makes a level of folders for each part of a nodeset's or login group's name.
fn find(folder: &Path, name: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(find(&entry.path(), name));
        } else if entry.file_name() == name {
            found.push(entry.path());
        }
    }
    found
}
