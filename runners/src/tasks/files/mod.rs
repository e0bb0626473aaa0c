//! Carries out the modules for files.
//!
//! Each module is one function that takes a [`Pass`], so `check` and `apply` cannot disagree.

mod access;
mod content;
mod copy;
mod copy_folder;
mod edit;
mod fstab;
mod lines;
mod links;
mod mount;
mod pass;
mod path;
mod replace;
mod sysctl;
mod tar;
mod unpacked;

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Result, ensure};
use bootpack_bundle::Destination;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::task::FileOperation;
use bootpack_bundle::task::files::{CopyFile, CopyRules, MountState, Origin, Unpack, Unpacked};

use self::pass::Pass;
use crate::StepContext;
use crate::codes::FILE_TASK_FAILED;
use crate::kinds::{Applied, Check, Undone};

pub fn check(
    operation: &FileOperation,
    playbook: &Destination,
    step: &StepContext,
) -> Result<Check> {
    Pass::look(playbook, step, |pass| carry_out(operation, pass))
}

pub fn apply(
    operation: &FileOperation,
    playbook: &Destination,
    step: &StepContext,
) -> Result<Applied> {
    if let Some(path) = guard_that_exists(operation) {
        return Ok(Applied::Skipped(format!("{path} exists")));
    }
    Ok(Pass::act(playbook, step, |pass| carry_out(operation, pass))?.into())
}

/// What stays when the task is gone. [`crate::originals`] puts back everything else.
pub fn undo_records(operation: &FileOperation) -> Vec<String> {
    use FileOperation::*;
    Vec::from_iter(match operation {
        Unpack(it) => Some(format!("what was unpacked into {} stays", it.folder)),
        Sysctl(it) if it.value.is_some() && (it.set || it.reload) => {
            Some(format!("the kernel keeps its value of {} until a reboot", it.name))
        }
        Mount(it) if it.state == MountState::Mounted => Some(format!("{} stays mounted", it.path)),
        Path(it) if it.recurse => {
            Some(format!("what is in {} keeps its owners and modes", it.path))
        }
        Copy(_) | Unpacked(_) | Path(_) | Edit(_) | Sysctl(_) | Mount(_) => None,
    })
}

pub fn undo(what_stays: &str) -> Undone {
    Undone::Kept(format!("{what_stays}, although its task is gone"))
}

fn guard_that_exists(operation: &FileOperation) -> Option<&str> {
    let (FileOperation::Unpack(Unpack { creates, .. })
    | FileOperation::Unpacked(Unpacked { creates, .. })) = operation
    else {
        return None;
    };
    creates.as_deref().filter(|path| Path::new(path).exists())
}

fn carry_out(operation: &FileOperation, pass: &Pass) -> Result<()> {
    let result = match operation {
        FileOperation::Copy(it) => copy_from_origin(it, pass),
        FileOperation::Path(it) => path::reach(it, pass),
        FileOperation::Edit(it) => edit::edit(it, pass),
        _ if guard_that_exists(operation).is_some() => Ok(()),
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
        Origin::Bundle(file) => content::with_content(file, pass.step, |bytes| {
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
