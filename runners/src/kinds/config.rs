//! The step that keeps an option's configuration file, or a part of one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Arg, Config, Digest, Scope, Script};

use super::{StepKind, script};
use crate::claims::Edit;
use crate::codes::CONFIG_REFUSED;
use crate::disk::marked_block::{self, Block};
use crate::disk::{self, Held, Metadata, Source};
use crate::effects::{Effects, How, Named, Reach, Write};
use crate::owed::Debt;
use crate::system::systemd;
use crate::{Machine, Pass};

impl StepKind for Config {
    fn effects(&self, machine: &Machine) -> Effects {
        let named = Named::of(&self.file.attributes);
        let write = match how(self) {
            How::Whole => Write::file(real_path(self), &self.file.content, named),
            how => Write::path(real_path(self), how, Held::Unknown, named),
        };
        let reach = if self.check.is_some() { Reach::System } else { Reach::Paths };
        let mut effects = Effects::of(reach, vec![write]);
        effects.parts[0].owes = debts(self, machine);
        effects
    }

    fn converge(&self, pass: &Pass) -> Result<()> {
        let step = pass.step;
        let path = real_path(self);
        let ours = step.read(&self.file.content)?;
        let current = disk::read_if_present(&path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let own = step.claims.borrow_mut().own_layer(step.turn, &path).cloned();
        let mut settings = own.as_ref().map_or_else(BTreeSet::new, |own| own.settings.clone());
        if matches!(self.scope, Scope::Section(_)) {
            settings.extend(marked_block::settings(&ours));
        }
        let wanted = match &self.scope {
            Scope::File => ours,
            scope => {
                Block::new(scope, &settings).insert(current.as_deref().unwrap_or_default(), &ours)
            }
        };
        let metadata = Metadata::resolve(&self.file.attributes, disk::FILE_MODE)?;
        let edit = Edit {
            settings,
            ..Edit::new(how(self), Held::File(Digest::of(&wanted))).with(metadata)
        };
        if let Some(difference) = disk::difference(&path, Source::Bytes(&wanted), &metadata)
            && !pass.is_covered(&path, &edit)
        {
            pass.needs_edit(&path, difference, &edit)?;
            if current.as_ref() != Some(&wanted) {
                self.check.iter().try_for_each(|check| validate(check, &wanted, &path, pass))?;
                let is_theirs = |bytes: Vec<u8>| {
                    own.is_none_or(|own| !own.has_left(&Held::File(Digest::of(bytes))))
                };
                if self.scope == Scope::File && current.is_some_and(is_theirs) {
                    step.supervisor
                        .log(&format!("replacing {}, which something else wrote", path.display()));
                }
                step.owed.add(&debts(self, step.machine))?;
            }
            pass.enter([(path.clone(), edit)])?;
            disk::write(&path, Source::Bytes(&wanted), &metadata)?;
        }
        pass.confirm_claims()
    }
}

fn how(config: &Config) -> How {
    if config.scope == Scope::File { How::Whole } else { How::Block(config.scope.clone().into()) }
}

/// A whole file takes a link's place. A block goes into the file that the link leads to.
fn real_path(config: &Config) -> PathBuf {
    let path = Path::new(config.file.destination.as_str());
    let followed = (config.scope != Scope::File).then(|| path.canonicalize().ok());
    followed.flatten().unwrap_or_else(|| path.to_owned())
}

/// What a change of the file makes necessary.
fn debts(config: &Config, machine: &Machine) -> Vec<Debt> {
    let is_unit = Path::new(config.file.destination.as_str())
        .starts_with(machine.path(systemd::OWN_UNIT_FOLDER));
    is_unit
        .then_some(Debt::Reload)
        .into_iter()
        .chain(config.restarts.iter().cloned().map(Debt::Restart))
        .collect()
}

fn validate(check: &Script, candidate: &[u8], destination: &Path, pass: &Pass) -> Result<()> {
    let path = pass.step.workspace.path(".candidate")?;
    fs::write(&path, candidate)?;
    let mut check = check.clone();
    check.args.push(Arg::Literal(path.to_string_lossy().into_owned()));
    script::run(&check, pass).map_err(|error| {
        CONFIG_REFUSED.error(format!(
            "the new {} was refused and not written: {error:#}",
            destination.display()
        ))
    })
}

#[cfg(test)]
mod tests;
