//! What a folder `source` holds.

use std::fs::File;
use std::path::{Path, PathBuf};

use bootpack_bundle::{Destination, Mode, limits};
use walkdir::{DirEntry, WalkDir};

use super::field::Field;
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::names::normalised;

impl Validator<'_> {
    /// Reports what could not be packed or would be of no use on a VM. Returns the folder's files.
    pub(super) fn folder_source(
        &mut self,
        field: Field,
        top: &Path,
        destination: &Destination,
    ) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (count, entry) in (1..).zip(WalkDir::new(top).min_depth(1).sort_by_file_name()) {
            let entry = match entry.map_err(|error| error.to_string()).and_then(packable) {
                Ok(entry) => entry,
                Err(reason) => {
                    let (problem, hint) = (format!("cannot be packed: {reason}"), "move it away");
                    self.will_fail(codes::SOURCE_UNUSABLE, field, &problem, hint);
                    continue;
                }
            };
            let name = entry.path().strip_prefix(top).unwrap_or(entry.path());
            if count > limits::TREE_ENTRIES {
                let problem =
                    format!("has more than the limit of {} entries", limits::TREE_ENTRIES);
                self.reject::<()>(
                    codes::SPEC_OVER_LIMIT,
                    field,
                    &problem,
                    "divide it among runners",
                );
                break;
            }
            if entry.file_type().is_file() {
                files.push(entry.into_path());
            } else if entry.path_is_symlink()
                && let Ok(target) = entry.path().read_link()
                && self.dangles(top, name, &target, destination)
            {
                let problem = format!("has the link {name:?}, whose target {target:?} it lacks");
                let hint = "links are copied as links: carry the target too, unless VMs have it";
                self.warn(codes::DANGLING_LINK, field, &problem, hint);
            }
        }
        files
    }

    /// Whether the link `name` in the folder `top` seems to lead nowhere once it is on a VM.
    fn dangles(&self, top: &Path, name: &Path, target: &Path, destination: &Destination) -> bool {
        let root = Path::new(destination.as_str().trim_start_matches('/'));
        let on_vm = root.join(name).with_file_name("").join(target);
        let on_vm = normalised(&on_vm.to_string_lossy()).map(PathBuf::from);
        match on_vm.as_deref().and_then(|path| path.strip_prefix(root).ok()) {
            Some(inside) => {
                top.join(inside).symlink_metadata().is_err() || is_loop(&top.join(name))
            }
            // A system's file that this machine has, such as /bin/bash, is likely on VMs too.
            None => target.is_relative() || target.starts_with(self.folder) || !target.exists(),
        }
    }

    /// A folder that can be read but not entered has a file's mode.
    pub(super) fn folder_mode(&mut self, field: Field, mode: Mode) {
        let enterable = Mode::new(mode.bits() | (mode.bits() & 0o444) >> 2);
        if enterable != mode {
            let problem = format!("{mode} is given to a folder, which users then cannot enter");
            let hint = format!("write \"{enterable}\"; it does not apply to the files inside");
            self.warn(codes::FOLDER_MODE, field, &problem, &hint);
        }
    }
}

/// The error says why the entry cannot go into a bundle.
fn packable(entry: DirEntry) -> Result<DirEntry, String> {
    let (path, kind) = (entry.path(), entry.file_type());
    let target = kind.is_symlink().then(|| path.read_link().ok()).flatten().unwrap_or_default();
    if entry.file_name().to_str().is_none() || target.to_str().is_none() {
        return Err(format!("the name or target of {path:?} is not UTF-8"));
    }
    if kind.is_file() {
        File::open(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    } else if !kind.is_dir() && !kind.is_symlink() {
        return Err(format!("{path:?} is not a file, folder or link"));
    }
    Ok(entry)
}

/// A missing target further along is reported for the link that names it.
fn is_loop(link: &Path) -> bool {
    link.metadata().is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound)
}
