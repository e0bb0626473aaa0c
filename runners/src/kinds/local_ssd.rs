//! The step that mounts the local SSDs as one filesystem. [`crate::system::local_ssd`] does the work.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleStage, LocalSsd};

use super::StepKind;
use crate::codes::LOCAL_SSD_FAILED;
use crate::effects::{Effects, Reach};
use crate::system::local_ssd::{self, Goal};
use crate::{Applied, Check, Machine, Pass};

const NONE_HERE: &str = "this machine has no local SSD";

impl StepKind for LocalSsd {
    /// Disks are never erased or unmounted, since jobs may have their data there.
    fn effects(&self, _: &Machine) -> Effects {
        let stays = vec![format!("the data on the local SSDs of {}", self.mountpoint)];
        Effects { reach: Reach::System, stays, ..Effects::default() }
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        let supervisor = pass.step.supervisor;
        if pass.step.stage == BundleStage::Image {
            return pass.skip("an image build leaves disks alone");
        } else if local_ssd::is_set_up(self) {
            return Ok(());
        } else if pass.only_looks() && local_ssd::count_local_ssds(supervisor)? == 0 {
            return pass.skip(NONE_HERE);
        }
        let Self { mountpoint, permissions, .. } = self;
        pass.found(Check::Differs(format!(
            "{mountpoint} is not the local SSDs' filesystem with mode {permissions}"
        )))?;
        let change = local_ssd::set_up(supervisor, self, Goal::Mounted)
            .with_code(LOCAL_SSD_FAILED, || "the local SSDs are not ready")?;
        pass.ends_as(change.map_or(Applied::Skipped(NONE_HERE.to_owned()), Applied::from));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{TestMachine, parse};
    use crate::{Applied, Check, StepContext};

    /// What happens to disks is decided in `local_ssd::decide`, which has tables of its own.
    #[test]
    fn a_plain_folder_is_not_in_place_and_an_image_build_runs_nothing() {
        let machine = TestMachine::new();
        machine.write("/ssd/file", "data");
        let wanted: LocalSsd = parse(
            json!({"mountpoint": machine.path("/ssd"), "fs_type": "ext4", "permissions": "0755"}),
        );
        assert_ne!(machine.check(&wanted).unwrap(), Check::InPlace);
        let bake = StepContext { stage: BundleStage::Image, ..machine.step() };
        let applied = Pass::act(&bake, &|_| Ok(()), |pass| wanted.converge(pass));
        assert!(matches!(applied.unwrap(), Applied::Skipped(_)));
        assert_eq!((machine.read("/ssd/file"), machine.commands()), ("data".to_owned(), vec![]));
    }
}
