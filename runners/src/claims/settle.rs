//! Entering what scripts and other programs have done to claimed paths.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::sys::time::TimeSpec;
use nix::time::{ClockId, clock_gettime};

use super::layer::{Layer, Original, remove_layer};
use super::record::Claims;
use crate::disk::{self, Held};
use crate::effects::{How, Named, Reach};

/// Where nothing tells which step changed a path, this many of the latest are held to have.
const MOST_SUSPECTS: usize = 16;

/// When a step was at work that can change more than it claims.
pub struct Span {
    position: usize,
    start: TimeSpec,
    end: TimeSpec,
}

impl Span {
    pub fn begin(position: usize) -> Self {
        // Files get their times from this clock, which runs a little behind the exact one.
        let start = time_on(ClockId::CLOCK_REALTIME_COARSE);
        Self { position, start, end: start }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn end(self) -> Self {
        Self { end: time_on(ClockId::CLOCK_REALTIME), ..self }
    }
}

impl Claims {
    /// Gives each path that has changed since its step saw it a layer of the steps that changed it.
    pub fn settle(&mut self, spans: &[Span]) -> Result<()> {
        let Some(last) = spans.last() else { return Ok(()) };
        for (subject, layers) in &self.log.claims {
            let nesting = layers.last().and_then(|top| self.position_of_nesting(top));
            let has_run = |position: &usize| spans.iter().any(|span| span.position == *position);
            self.verified
                .extend(nesting.filter(has_run).map(|position| (subject.clone(), position)));
        }
        let seen = self.verified.iter().filter(|(_, position)| **position < last.position);
        for (subject, position) in
            Vec::from_iter(seen.map(|(subject, position)| (subject.clone(), *position)))
        {
            let later = &spans[spans.partition_point(|span| span.position <= position)..];
            let Some(path) = subject.path().filter(|_| self.places.is_reachable(&subject)) else {
                continue;
            };
            let Some(changed_at) = time_of_change(path).filter(|time| *time >= later[0].start)
            else {
                continue;
            };
            if !self.places.is_direct(&subject) {
                continue;
            }
            let mut layers = self.log.layers(&subject).to_vec();
            // A nested bundle has entered its own writes.
            let Some(top) = layers.last().filter(|top| {
                self.is_ours(top)
                    || self.position_of_nesting(top).is_some_and(|its| its <= position)
            }) else {
                continue;
            };
            let found = match top.after.held {
                Held::Unknown => Ok(disk::glance(path)),
                _ => disk::look(path).map(|(now, _)| now),
            };
            let Some(now) = found.ok().filter(|now| *now != top.after) else { continue };
            let (suspects, is_named) = self.suspects(path, changed_at, later);
            for position in suspects {
                let writer = self.roster.writer((position, 0));
                let mut layer = Layer::new(writer, How::Unclaimed, Named::default(), now.clone());
                layer.before =
                    layers.last().and_then(|top| Original::without_copy(top.after.clone()));
                layer.follows = true;
                layer.is_side_effect = !is_named;
                layers.push(layer);
                let is_earlier_run =
                    |old: &Layer| old.writer == writer && old.how == How::Unclaimed;
                if let Some(at) = layers[..layers.len() - 1].iter().position(is_earlier_run) {
                    remove_layer(&mut layers, at);
                }
            }
            self.log.set(&subject, layers);
            self.verified.insert(subject, last.position);
        }
        self.save(true)
    }

    pub fn changed_by_scripts(&self) -> HashSet<PathBuf> {
        let subjects = self.subjects_with(|layer| layer.how == How::Unclaimed);
        subjects.iter().filter_map(|subject| subject.path()).map(Path::to_owned).collect()
    }

    /// The positions of the steps that may have changed the path, and whether they name it.
    fn suspects(&self, path: &Path, changed_at: TimeSpec, spans: &[Span]) -> (Vec<usize>, bool) {
        let those = |fits: &dyn Fn(&Span) -> bool| {
            Some(Vec::from_iter(spans.iter().filter(|span| fits(span)).map(|span| span.position)))
                .filter(|found| !found.is_empty())
        };
        let effects = |span: &Span| &self.roster.members[span.position].effects;
        let was_at_work = |span: &Span| (span.start..=span.end).contains(&changed_at);
        let holds_it =
            |span: &Span| effects(span).written_paths().any(|above| path.starts_with(above));
        let names_it = |span: &Span| {
            span.start <= changed_at
                && effects(span).reach == Reach::Code
                && effects(span).names(path)
        };
        let naming = those(&|span| holds_it(span) || names_it(span));
        let is_named = naming.is_some();
        let mut found =
            naming.or_else(|| those(&was_at_work)).or_else(|| those(&|_| true)).unwrap_or_default();
        (found.split_off(found.len().saturating_sub(MOST_SUSPECTS)), is_named)
    }
}

/// For a path that is missing, that of the nearest folder above it.
fn time_of_change(path: &Path) -> Option<TimeSpec> {
    let status = path.ancestors().find_map(|above| above.symlink_metadata().ok())?;
    Some(TimeSpec::new(status.ctime(), status.ctime_nsec()))
}

fn time_on(clock: ClockId) -> TimeSpec {
    clock_gettime(clock).expect("Linux has this clock")
}
