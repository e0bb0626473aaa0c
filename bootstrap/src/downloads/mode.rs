//! Whether a run replays a recording, makes one, or does neither.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use bootpack_bundle::recording::{DownloadMode, Recording, Reply, ScriptDownloads, Versions};
use bootpack_bundle::{Blob, Manifest};
use bootpack_proxy::tools;
use bootpack_runners::StepContext;
use bootpack_runners::system::recorded;

use super::draft::Draft;
use super::{image, lists};
use crate::console;
use crate::platform::Platform;
use crate::source::VerifiedSource;

pub struct Outline<'a> {
    pub manifest: &'a Manifest,
    /// The manifest that the machine ran last, if that is another one.
    pub earlier: Option<&'a Manifest>,
    pub source: &'a Arc<VerifiedSource>,
    pub platform: &'a Arc<dyn Platform>,
    /// No step of this bundle has succeeded on this machine.
    pub is_fresh: bool,
    /// The ids of the steps that will run for the first time, in order.
    pub new_steps: Vec<&'a str>,
}

pub enum Mode {
    Replaying {
        recording: Box<Recording>,
        /// By step id, the bodies that are fetched before the step starts.
        needed: BTreeMap<String, Vec<Blob>>,
    },
    Recording(Box<RefCell<Draft>>),
}

impl Mode {
    pub fn replayed(&self) -> Option<&Recording> {
        if let Self::Replaying { recording, .. } = self { Some(recording) } else { None }
    }

    /// `None` if the steps are to reach the network themselves.
    pub fn of(
        settings: &ScriptDownloads,
        outline: &Outline,
        context: &StepContext,
    ) -> Result<Option<Self>> {
        if settings.mode == DownloadMode::Pinned {
            let recording = image::choose(&settings.recordings, context, outline.is_fresh)?;
            let needed = bodies_by_step(recording, outline, context)?;
            return Ok(Some(Self::Replaying { recording: recording.clone().into(), needed }));
        }
        let instance = outline.platform.instance_id()?;
        let draft = match Draft::read(context.run)?.filter(|draft| draft.is_of(&instance)) {
            Some(draft) if !draft.export.is_complete || settings.record_to.is_some() => draft,
            None if outline.is_fresh => {
                let image = image::of_this_machine(context, outline.platform.image())?;
                Draft::begin(
                    context.run,
                    &instance,
                    outline.manifest.bundle.clone(),
                    context.stage,
                    image,
                )?
            }
            _ => {
                console::warn(
                    "nothing is recorded, since only a machine's first run of a bundle has all its downloads",
                );
                return Ok(None);
            }
        };
        Ok(Some(Self::Recording(Box::new(draft.into()))))
    }
}

/// A step that has run before, or whose packages are there, will probably ask for little.
fn bodies_by_step(
    recording: &Recording,
    outline: &Outline,
    context: &StepContext,
) -> Result<BTreeMap<String, Vec<Blob>>> {
    let mut steps = HashSet::<&str>::from_iter(outline.new_steps.iter().copied());
    let present =
        if recording.installed.is_empty() { Versions::new() } else { recorded::versions(context)? };
    let is_there = |versions: &Versions| {
        versions.iter().all(|(name, version)| present.get(name) == Some(version))
    };
    steps.retain(|id| !recording.installed.get(*id).is_some_and(is_there));
    // A baked machine has nothing to install, and so need not wait for apt's lists.
    let has_all = !recording.installed.is_empty() && recording.installed.values().all(is_there);
    let mut needed = BTreeMap::<_, Vec<_>>::new();
    if !has_all && recording.replies.keys().any(|key| tools::needs_apt_lists(key)) {
        needed.insert(lists::STEP.to_owned(), Vec::new());
        steps.insert(lists::STEP);
    }
    for Reply { step, body, .. } in recording.replies.values() {
        if steps.contains(step.as_str()) {
            needed.entry(step.clone()).or_default().extend(body.clone());
        }
    }
    Ok(needed)
}
