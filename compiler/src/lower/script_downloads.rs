//! `script_downloads`: the manifest's recordings, and the step for their packages.

use bootpack_bundle::recording::{DownloadMode, RecordedPackages, ScriptDownloads};
use bootpack_bundle::{Action, Step};

use crate::spec::Spec;

const PACKAGES_STEP: &str = "script_downloads.packages";

/// A pinned spec that has not been recorded gets no recordings, and cannot be published.
pub fn script_downloads(spec: &Spec) -> Option<ScriptDownloads> {
    let settings = &spec.options.downloads;
    let mode = settings.mode?;
    let recorded = match mode {
        DownloadMode::Pinned => spec.recordings_of(spec.key.role.as_deref()),
        DownloadMode::Record if settings.builds_on_earlier => spec.all_recordings(),
        DownloadMode::Record => Vec::new(),
    };
    Some(ScriptDownloads {
        mode,
        live_hosts: settings.live_hosts.clone(),
        record_to: settings.record_to.clone().filter(|_| mode == DownloadMode::Record),
        recordings: recorded.into_iter().map(|recorded| recorded.recording.clone()).collect(),
    })
}

/// The checks at the end stay there, so that they see the recorded versions.
pub(super) fn add_packages_step(spec: &Spec, steps: &mut Vec<Step>) {
    if spec.options.downloads.mode == Some(DownloadMode::Pinned) {
        let checks = steps.iter().rev().take_while(|step| step.is_check()).count();
        let step = Step::new(PACKAGES_STEP, Action::RecordedPackages(RecordedPackages {}));
        steps.insert(steps.len() - checks, step);
    }
}
