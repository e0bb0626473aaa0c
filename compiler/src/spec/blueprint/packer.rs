//! Finds the startup scripts that go into an image build but do not suit one.

use super::flow::Flow;
use super::module::{Maker, Module};
use crate::spec::codes;
use crate::spec::report::{Report, quoted};
use crate::spec::value::Node;

/// The builder is deleted after the build, and a recording never enters its image.
pub fn check_recording(module: &Module, settings: &Node, flow: &Flow, report: &mut Report) {
    let mode = settings.get("script_downloads").filter(|mode| mode.scalar() == Some("record"));
    let has_folder = settings.get("record_to").is_some_and(|folder| folder.scalar() != Some(""));
    let receivers = flow.receivers(module);
    let packer = receivers.iter().find(|receiver| receiver.is_packer());
    if let (Some(mode), Some(packer), false) = (mode, packer, has_folder) {
        let message = format!(
            "`script_downloads: record` needs `record_to`, or the recording is lost with the builder \
             of the Packer module {}",
            quoted(packer.id)
        );
        (report.error(codes::MISSING_KEY, mode.span, message))
            .hint("add `record_to: gs://BUCKET/FOLDER`, where the builder may create objects");
    }
}

/// `settings` are those of `module`, evaluated.
pub fn check_stage(module: &Module, settings: &Node, flow: &Flow, report: &mut Report) {
    if settings
        .get("bundle_stage")
        .is_some_and(|it| it.is_unknown() || it.scalar() == Some("image"))
    {
        return;
    }
    let receivers = flow.receivers(module);
    let Some(packer) = receivers.iter().find(|receiver| receiver.is_packer()) else { return };
    let message = format!(
        "its script goes to the Packer module {}, but is made for booting VMs, so it would leave \
         the builder's own state in the image",
        quoted(packer.id)
    );
    let mut hint = "add `bundle_stage: image` to its `settings`".to_owned();
    if module.maker(flow.folder) == Maker::Toolkit {
        hint += ", once its `source` is bootpack's";
    }
    if let Some(other) = receivers.iter().find(|receiver| !receiver.is_packer()) {
        hint +=
            &format!("; {} takes the script too, and needs a module without it", quoted(other.id));
    }
    report.warning(codes::PACKER_NEEDS_IMAGE_STAGE, module.id_span, message).hint(hint);
}
