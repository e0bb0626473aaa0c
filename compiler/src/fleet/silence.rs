//! Why a VM may have no report. A cause never names the VM, so that VMs can be grouped by it.

use bootpack_bundle::report::Report;

use crate::gcp::compute::{Instance, Metadata};
use crate::text::printable;

/// What a VM's guest attributes held besides a report that counts.
#[derive(Default)]
pub(super) struct IgnoredReports {
    pub other_bundles: Vec<Report>,
    pub earlier_boot: bool,
    pub unreadable: bool,
}

/// `project` is None where the project's metadata could not be read.
pub(super) fn likely_cause(
    instance: &Instance,
    project: Option<&Metadata>,
    ignored: &IgnoredReports,
    is_other_version: impl Fn(&Report) -> bool,
) -> String {
    let setting = |key| instance.metadata.get(key).or_else(|| project?.get(key));
    let is_true = |text: &str| ["true", "1", "y", "yes"].contains(&&*text.to_ascii_lowercase());
    let account = instance.service_accounts.first();
    let reads_storage =
        |scope: &String| scope.contains("/devstorage.") || scope.contains("/cloud-platform");
    if instance.status != "RUNNING" {
        format!("the VM is {}", instance.status)
    } else if let Some(report) = ignored.other_bundles.iter().find(|it| is_other_version(it)) {
        format!("it runs another version of the bundle, {}", report.digest.short())
    } else if let Some(report) = ignored.other_bundles.first() {
        format!(
            "it runs another bundle, {}; if it is meant to, leave it out with --label or --instance",
            report.bundle
        )
    } else if !setting("enable-guest-attributes").is_some_and(is_true) {
        "guest attributes are off: set enable-guest-attributes=TRUE in its metadata".into()
    } else if ignored.earlier_boot {
        "its only report is from an earlier boot".into()
    } else if ignored.unreadable {
        "its guest attribute holds no report that this bootpack can read".into()
    } else if setting("startup-script").or(setting("startup-script-url")).is_none() {
        "its metadata has no startup script".into()
    } else if let Some(account) = account.filter(|it| it.scopes.iter().any(reads_storage)) {
        let route = match instance.has_external_address() {
            true => "",
            false => ", or its subnet lacks Private Google Access",
        };
        format!(
            "it has not reached bootpack-vm: it is still booting, or {} is not among the \
             bucket_viewers{route}; its serial console will tell",
            account.email
        )
    } else if account.is_some() {
        "its access scopes do not allow reading Cloud Storage".into()
    } else {
        "it has no service account, so it can read only a public bucket".into()
    }
}

pub fn why_no_vms(deployment: &str) -> String {
    format!(
        "A VM is found by the label ghpc_deployment={}. Name any other with --instance",
        printable(deployment)
    )
}
