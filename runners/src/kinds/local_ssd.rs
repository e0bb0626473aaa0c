//! The step that mounts the local SSDs as one filesystem. [`crate::system::local_ssd`] does the work.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleStage, Destination, LocalSsd};

use super::{Applied, Check, StepKind, Undone};
use crate::StepContext;
use crate::codes::LOCAL_SSD_FAILED;
use crate::system::local_ssd::{self, Goal};

const IN_IMAGE_BUILD: &str = "an image build leaves disks alone";

impl StepKind for LocalSsd {
    type UndoRecord = Destination;

    fn check(&self, step: &StepContext) -> Result<Check> {
        Ok(if step.stage == BundleStage::Image {
            Check::CannotTell(IN_IMAGE_BUILD)
        } else if local_ssd::is_set_up(self) {
            Check::InPlace
        } else {
            Check::Differs(format!(
                "{} is not the local SSDs' filesystem with mode {}",
                self.mountpoint, self.permissions
            ))
        })
    }

    fn apply(&self, step: &StepContext) -> Result<Applied> {
        if step.stage == BundleStage::Image {
            return Ok(Applied::Skipped(IN_IMAGE_BUILD.to_owned()));
        }
        Ok(
            match local_ssd::set_up(step.supervisor, self, Goal::Mounted)
                .with_code(LOCAL_SSD_FAILED, || "the local SSDs are not ready")?
            {
                Some(change) => change.into(),
                None => Applied::Skipped("this machine has no local SSD".to_owned()),
            },
        )
    }

    fn undo_records(&self) -> Vec<Destination> {
        vec![self.mountpoint.clone()]
    }

    /// Disks are never erased or unmounted, since jobs may have their data there.
    fn undo(mountpoint: &Destination, _: &StepContext) -> Result<Undone> {
        Ok(Undone::Kept(format!(
            "the local SSDs of {mountpoint} keep their data, although the option is no longer set"
        )))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{TestMachine, parse};

    /// What happens to disks is decided in `local_ssd::decide`, which has tables of its own.
    #[test]
    fn a_plain_folder_is_not_in_place_and_an_image_build_runs_nothing() {
        let machine = TestMachine::new();
        machine.write("/ssd/file", "data");
        let wanted: LocalSsd = parse(
            json!({"mountpoint": machine.path("/ssd"), "fs_type": "ext4", "permissions": "0755"}),
        );
        assert!(matches!(wanted.check(&machine.step()).unwrap(), Check::Differs(_)));
        let bake = StepContext { stage: BundleStage::Image, ..machine.step() };
        assert_eq!(wanted.check(&bake).unwrap(), Check::CannotTell(IN_IMAGE_BUILD));
        assert_eq!(wanted.apply(&bake).unwrap(), Applied::Skipped(IN_IMAGE_BUILD.to_owned()));
        assert!(matches!(LocalSsd::undo(&wanted.mountpoint, &bake).unwrap(), Undone::Kept(_)));
        assert_eq!((machine.read("/ssd/file"), machine.commands()), ("data".to_owned(), vec![]));
    }
}
