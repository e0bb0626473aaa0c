//! Carries out the modules for files.

mod access;
mod content;
mod copy;
mod copy_folder;
mod edit;
mod effects;
mod fstab;
mod lines;
mod links;
mod mount;
mod path;
mod replace;
mod sysctl;
mod tar;
mod unpacked;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, ensure};
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::FileOperation;
use bootpack_bundle::task::files::{CopyFile, CopyRules, Origin, Unpack, Unpacked};
pub use effects::add_effects;

use crate::codes::FILE_TASK_FAILED;
use crate::{Applied, Pass};

fn guard_that_exists(operation: &FileOperation) -> Option<&str> {
    let (FileOperation::Unpack(Unpack { creates, .. })
    | FileOperation::Unpacked(Unpacked { creates, .. })) = operation
    else {
        return None;
    };
    creates.as_deref().filter(|path| Path::new(path).exists())
}

/// Whether it may have work on paths that it did not have when it last ran.
pub fn finds_its_paths(operation: &FileOperation) -> bool {
    match operation {
        FileOperation::Path(state) => state.recurse,
        other => matches!(other, FileOperation::Unpack(_)),
    }
}

pub fn converge(operation: &FileOperation, pass: &Pass) -> Result<()> {
    if let Some(path) = guard_that_exists(operation) {
        pass.ends_as(Applied::Skipped(format!("{path} exists")));
        return Ok(());
    }
    let result = match operation {
        FileOperation::Copy(it) => copy_from_origin(it, pass),
        FileOperation::Path(it) => path::reach(it, pass),
        FileOperation::Edit(it) => edit::edit(it, pass),
        FileOperation::Unpacked(it) => unpacked::place(it, pass),
        FileOperation::Unpack(it) => tar::unpack(it, pass),
        FileOperation::Sysctl(it) => sysctl::set(it, pass),
        FileOperation::Mount(it) => mount::reach(it, pass),
    };
    result.with_code(FILE_TASK_FAILED, || format!("cannot do the task for {}", operation.path()))
}

fn copy_from_origin(copy: &CopyFile, pass: &Pass) -> Result<()> {
    if let CopyRules::Template { path, sha256 } = &copy.rules {
        ensure!(
            content::measure(Path::new(path))?.sha256 == *sha256,
            "the template {path} is no longer the one that was compiled"
        );
    }
    let path = Path::new(&copy.path);
    match &copy.origin {
        Origin::Bundle(file) => pass.step.with_source(file, |bytes| {
            let (name, mode) =
                (copy.name.as_deref().map(OsStr::new), crate::disk::FILE_MODE.bits());
            copy::put(copy, &copy::Original { bytes, name, mode, on_node: None }, path, pass)
        }),
        Origin::Folder(entries) => copy_folder::from_bundle(copy, entries, pass),
        Origin::Node(source) if !Path::new(source).is_dir() => {
            copy::from_node(copy, Path::new(source), path, pass)
        }
        Origin::Node(source) if copy.rules == CopyRules::RemoteSource => {
            copy_folder::within_node(copy, source, pass)
        }
        Origin::Node(source) => copy_folder::from_node(copy, source, pass),
    }
}

#[cfg(test)]
mod tests;
