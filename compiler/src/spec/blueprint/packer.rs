//! Finds the startup scripts that go into an image build but are made for booting VMs.

use super::flow::Flow;
use super::module::{Maker, Module};
use crate::spec::codes;
use crate::spec::report::{Report, quoted};
use crate::spec::value::Node;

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
