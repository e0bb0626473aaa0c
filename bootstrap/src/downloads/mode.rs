//! Whether a run replays a recording, makes one, or does neither.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use bootpack_bundle::recording::{DownloadMode, Recording, Reply, ScriptDownloads, Versions};
use bootpack_bundle::{Blob, Manifest, OsFamily};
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
    Replaying { recording: Box<Recording>, needs: Needs },
    Recording(Box<RefCell<Draft>>),
}

/// What the steps of a replay will probably ask for.
#[derive(Default)]
pub struct Needs {
    /// By step id, the bodies that are fetched before the step starts.
    pub bodies: BTreeMap<String, Vec<Blob>>,
    /// Those of the bodies that hold a deb which the machine lacks.
    pub debs: Vec<Blob>,
    pub apt_lists: bool,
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
            let needs = Needs::of(recording, outline, context)?;
            return Ok(Some(Self::Replaying { recording: recording.clone().into(), needs }));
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

impl Needs {
    /// A step that has run before, or whose packages are there, will probably ask for little.
    fn of(recording: &Recording, outline: &Outline, context: &StepContext) -> Result<Self> {
        let installs = !recording.installed.is_empty();
        let present = if installs { recorded::versions(context)? } else { Versions::new() };
        let has = |name: &str, version: &str| present.get(name).is_some_and(|own| own == version);
        let is_there =
            |versions: &Versions| versions.iter().all(|(name, version)| has(name, version));
        let mut steps = HashSet::<&str>::from_iter(outline.new_steps.iter().copied());
        steps.retain(|id| !recording.installed.get(*id).is_some_and(is_there));
        // A baked machine has nothing to install, and so need not wait for apt's lists.
        let has_all = installs && recording.installed.values().all(is_there);
        let apt_lists = !has_all && recording.replies.keys().any(|key| tools::needs_apt_lists(key));
        steps.extend(apt_lists.then_some(lists::STEP));

        let mut needs = Self { apt_lists, ..Self::default() };
        let is_debian = context.machine.os_family() == Some(OsFamily::Debian);
        for Reply { step, body, package, .. } in recording.replies.values() {
            let Some(body) = body.as_ref().filter(|_| steps.contains(step.as_str())) else {
                continue;
            };
            needs.bodies.entry(step.clone()).or_default().push(body.clone());
            let package = package.as_ref().and_then(|package| package.split_once(' '));
            if is_debian && package.is_some_and(|(name, version)| !has(name, version)) {
                needs.debs.push(body.clone());
            }
        }
        Ok(needs)
    }
}
