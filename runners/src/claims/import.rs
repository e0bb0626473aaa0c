//! Entering what an earlier release has recorded in another form.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use anyhow::Result;
use bootpack_bundle::Digest;

use super::layer::{Layer, Original, Writer};
use super::record::Claims;
use crate::RunName;
use crate::disk::{self, Found, Held};
use crate::effects::{How, Named, Target};
use crate::owed::Debt;

pub struct Imported {
    pub target: Target,
    pub how: How,
    pub run: RunName,
    /// Empty for an option whose step is not known.
    pub step: String,
    /// Whether the present bundle has the step in the very version that wrote.
    pub is_unchanged: bool,
    pub before: Found,
    /// A file with the bytes of `before`.
    pub copy: Option<PathBuf>,
    pub after: Found,
    pub settings: BTreeSet<Digest>,
    pub owes: Vec<Debt>,
}

impl Claims {
    /// The oldest write to a subject comes first. Where a run has a layer already, that counts.
    pub fn import(&mut self, writes: Vec<Imported>) -> Result<()> {
        let known = |claims: &mut Self, write: &Imported| {
            let subject = claims.subject(&write.target);
            let layers = subject.as_ref().map_or(&[][..], |subject| claims.log.layers(subject));
            layers.iter().any(|layer| claims.writer(layer).run == write.run)
        };
        let new = Vec::from_iter(writes.into_iter().filter(|write| !known(self, write)));
        new.into_iter().try_for_each(|write| self.import_one(write))?;
        self.save(true)
    }

    fn import_one(&mut self, write: Imported) -> Result<()> {
        let Imported { target, how, run, step, before, after, .. } = write;
        let Some(subject) = self.subject(&target) else { return Ok(()) };
        let position = self.roster.position(&step).filter(|_| write.is_unchanged);
        let writer = match position {
            Some(position) => {
                let mut parts = self.roster.members[position].effects.parts.iter();
                let number =
                    parts.position(|part| part.writes.iter().any(|its| its.target == target));
                self.roster.writer((position, number.unwrap_or(0)))
            }
            None => self.log.add_writer(Writer {
                run,
                inside: None,
                owner: step.split('#').next().unwrap_or_default().to_owned(),
                step,
                identity: Digest::of([]),
                runs_code: false,
                runs_once: false,
                is_guarded: false,
                owes: write.owes,
            }),
        };
        let mut layers = self.log.layers(&subject).to_vec();
        let mut layer = Layer::new(writer, how, Named::default(), after);
        layer.settings = write.settings;
        layer.follows = !layers.is_empty();
        layer.before =
            Original::without_copy(if layer.follows { Held::Unknown.into() } else { before });
        if let Some(before) = layer.before.as_mut()
            && let Some(rights) = before.found.rights
            && let Some(Ok(file)) = write.copy.map(File::open)
        {
            before.copy = Some(String::new());
            if !self.rules.only_looks {
                let (name, copy) = self.new_copy()?;
                disk::write_copy(&copy, &file, rights)?;
                before.copy = Some(name);
            }
        }
        layers.push(layer);
        self.set(&subject, layers);
        Ok(())
    }
}
