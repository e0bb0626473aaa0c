//! Which steps are to run, decided before the first one so that their blobs can be fetched ahead.

use std::path::PathBuf;

use anyhow::{Context, Result};
use bootpack_bundle::{Action, Arg, Blob, BundleStage, Content, Destination, File, RunPolicy};
use bootpack_bundle::{Script, Step, StepStage};
use bootpack_runners::Machine;

use super::reboot::MOST_REBOOTS;
use super::receipt::Receipt;
use crate::journal::History;
use crate::net::is_cacheable;

/// The steps that were asked for. One that is named runs even if it is done.
pub enum Selection {
    All,
    Only(String),
    From(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Run,
    /// Its work is there already.
    Done {
        why: &'static str,
        rebooted: bool,
    },
    NotHere(&'static str),
    NotSelected,
    /// It seems to reboot the machine itself, at every boot.
    Looping,
}

pub struct Plan<'a>(pub Vec<(&'a Step, Verdict)>);

pub struct Circumstances<'a> {
    pub machine: &'a Machine,
    pub stage: BundleStage,
    pub history: &'a History,
    pub receipt: &'a Receipt,
}

impl<'a> Plan<'a> {
    pub fn new(steps: &'a [Step], selection: &Selection, given: &Circumstances) -> Result<Self> {
        let find = |id: &String| {
            steps
                .iter()
                .position(|step| step.id == *id)
                .with_context(|| format!("the bundle has no step {id}"))
        };
        let (named, selected) = match selection {
            Selection::All => (None, 0..steps.len()),
            Selection::Only(id) => find(id).map(|at| (Some(at), at..at + 1))?,
            Selection::From(id) => find(id).map(|at| (Some(at), at..steps.len()))?,
        };
        let judge = |(at, step)| match given.judge(step) {
            Verdict::Done { .. } | Verdict::Looping if named == Some(at) => (step, Verdict::Run),
            Verdict::Run | Verdict::Done { .. } | Verdict::Looping if !selected.contains(&at) => {
                (step, Verdict::NotSelected)
            }
            verdict => (step, verdict),
        };
        Ok(Self(steps.iter().enumerate().map(judge).collect()))
    }

    /// The blobs of the steps that are to run, in order, each with its destination.
    pub fn blobs(&self) -> impl Iterator<Item = (PathBuf, &'a Blob)> {
        let to_run = self.0.iter().filter(|(_, verdict)| *verdict == Verdict::Run);
        to_run.flat_map(|(step, _)| step.action.contents()).filter_map(|(path, content)| {
            match content {
                Content::Blob(blob) => Some((path.into(), blob)),
                _ => None,
            }
        })
    }
}

impl Circumstances<'_> {
    fn judge(&self, step: &Step) -> Verdict {
        if !step.when.holds(self.machine.os_family(), self.machine.arch) {
            return Verdict::NotHere("not for this operating system or architecture");
        }
        if self.stage == BundleStage::Image && step.policy.stage == StepStage::Boot {
            return Verdict::NotHere("not part of an image");
        }
        if self.stage == BundleStage::Image && lasting_secret(step).is_some() {
            return Verdict::NotHere("a secret is not written into an image");
        }
        let in_journal = (self.history.done(&step.id).iter())
            .map(|done| (done.fingerprint, done.rebooted, "done before"));
        let in_image = (self.receipt.baked(&step.id).iter())
            .filter(|_| step.policy.stage != StepStage::Boot)
            .map(|baked| (baked.fingerprint, baked.rebooted, "baked into the image"));
        let mut earlier = in_journal
            .chain(in_image)
            .filter(|(_, rebooted, _)| *rebooted || runs_once(step))
            .peekable();
        let fingerprint = earlier.peek().map(|_| step.fingerprint());
        match earlier.find(|(found, ..)| Some(*found) == fingerprint) {
            Some((_, rebooted, why)) => Verdict::Done { why, rebooted },
            None if self.history.shutdowns(&step.id) >= MOST_REBOOTS as usize => Verdict::Looping,
            None => Verdict::Run,
        }
    }
}

pub fn runs_once(step: &Step) -> bool {
    let policy = &step.policy;
    policy.run == RunPolicy::Once || policy.reboot || policy.stage == StepStage::Image
}

/// Where the step writes a secret that stays after the run.
pub fn lasting_secret(step: &Step) -> Option<&Destination> {
    match &step.action {
        Action::File(File { destination, content: Content::Secret(_), .. })
            if !destination.is_temporary() =>
        {
            Some(destination)
        }
        _ => None,
    }
}

/// The step's file or folder in the temporary folder, which each run starts without.
pub fn bare_name(step: &Step) -> Option<&str> {
    let destination = match &step.action {
        Action::File(file) | Action::Script(Script { file, .. }) => &file.destination,
        Action::Tree(tree) => &tree.destination,
        _ => return None,
    };
    destination.is_temporary().then(|| destination.as_str())
}

/// Whether the bare-name file of a skipped step should be there for `user`.
///
/// The large installer or the licence secret of baked software is not fetched on every node, which
/// may not even be allowed to read it, for a script that has nothing to do with it.
pub fn may_need(user: &Step, skipped: &Step) -> bool {
    let (Action::Script(script), Some(name)) = (&user.action, bare_name(skipped)) else {
        return false;
    };
    let is_cheap = skipped.action.contents().iter().all(|(_, content)| match content {
        Content::Text(_) => true,
        Content::Blob(blob) => is_cacheable(blob),
        Content::Secret(_) => false,
    });
    let text = if let Content::Text(text) = &script.file.content { Some(text) } else { None };
    let args = script.args.iter().map(|(Arg::Literal(word) | Arg::Expand { expand: word })| word);
    let is_named = || args.chain(script.env.values()).chain(text).any(|text| text.contains(name));
    let is_kin = user.policy.stage == skipped.policy.stage && (runs_once(user) || text.is_none());
    user.is_runner() && (is_cheap || is_kin || is_named())
}
