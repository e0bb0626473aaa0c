//! The step that keeps the packages of a recording at their recorded versions.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::recording::RecordedPackages;
use bootpack_bundle::task::system::InputFile;
use bootpack_bundle::{Content, OsFamily};

use super::StepKind;
use crate::codes::PACKAGES_FAILED;
use crate::effects::{Effects, Reach};
use crate::system::packages;
use crate::system::packages::input_file::LocalFile;
use crate::system::packages::recorded::{self, Stray};
use crate::{Machine, Pass, StepContext};

impl StepKind for RecordedPackages {
    fn effects(&self, _: &Machine) -> Effects {
        Effects { reach: Reach::System, ..Effects::default() }
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        let strays = recorded::strays(pass.step)?;
        if strays.is_empty() {
            return Ok(());
        }
        pass.needs(recorded::describe(&strays))?;
        put_right(&strays, pass.step)
            .with_code(PACKAGES_FAILED, || "cannot bring packages to their recorded versions")
    }
}

/// Installs the recorded files, since a script may have used no repository, or removed it since.
fn put_right(strays: &[Stray], step: &StepContext) -> Result<()> {
    let blobs = Vec::from_iter(strays.iter().map(|stray| &stray.file));
    step.downloads.expect(&blobs, blobs.iter().map(|blob| blob.size).sum());
    let extension = if step.machine.os_family() == Some(OsFamily::Rhel) { "rpm" } else { "deb" };
    let fetch = |stray: &Stray| {
        let content = Some(Content::Blob(stray.file.clone()));
        LocalFile::of(&InputFile { name: stray.name.clone(), content }, extension, step)
    };
    let files: Vec<_> = strays.iter().map(fetch).collect::<Result<_>>()?;
    let paths = Vec::from_iter(files.iter().map(|file| file.path.display().to_string()));
    packages::replace(step, &paths, &recorded::removable(step)?)?;
    recorded::require_none(step)
}
