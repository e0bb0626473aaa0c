//! The step that keeps the packages of a recording at their recorded versions.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::recording::RecordedPackages;

use super::StepKind;
use crate::codes::PACKAGES_FAILED;
use crate::effects::{Effects, Reach};
use crate::system::packages::{self, recorded};
use crate::{Machine, Pass};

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
        let wanted = strays.iter().map(|stray| (stray.name.as_str(), stray.recorded.as_str()));
        packages::reach_versions(
            pass.step,
            &Vec::from_iter(wanted),
            &recorded::removable(pass.step)?,
        )
        .and_then(|()| recorded::require_none(pass.step))
        .with_code(PACKAGES_FAILED, || "cannot bring packages to their recorded versions")
    }
}
