//! Where a finished recording goes.

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{BundleStage, Proxy};
use bootpack_runners::RunName;
use bootpack_runners::codes::PROXY_FAILED;

use super::draft::{self, Draft};
use crate::console;
use crate::platform::{self, Platform};

/// Moves it to the folder of `record_to`.
pub fn upload(
    draft: &Draft,
    run: &RunName,
    folder: &str,
    platform: &dyn Platform,
    proxy: Option<&Proxy>,
) -> Result<()> {
    let url = format!("{}/{run}.tar", folder.trim_end_matches('/'));
    let file = draft.bodies().with_extension("tar");
    draft.write_tar_to(&file)?;
    platform::upload(platform, &file, &url, proxy)?;
    console::say(format!(
        "the recording is in {url}; `bootpack record SPEC --from {url}` takes it in"
    ));
    draft.remove()
}

/// Keeps it on this machine, for `bootpack-vm recording`.
pub fn keep(draft: &Draft, run: &RunName, stage: BundleStage) -> Result<()> {
    if stage == BundleStage::Image {
        draft.write_tar_to(&draft::file_in_memory(run)).with_code(
            PROXY_FAILED,
            || "the recording does not fit into /run, and must not enter the image: set `record_to`",
        )?;
        draft.remove()?;
    }
    console::say("the recording is complete; on a VM, `bootpack-vm recording -o FILE` writes it");
    Ok(())
}
