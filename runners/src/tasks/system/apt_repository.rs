//! The `apt_repository` module.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bootpack_bundle::task::system::AptRepository;
use bootpack_bundle::{Attributes, Digest};

use crate::claims::Edit;
use crate::disk::Held;
use crate::effects::How;
use crate::step::note::Note;
use crate::system::packages::refresh;
use crate::system::packages::sources::apt::{FOLDER, MAIN_LIST};
use crate::{Pass, StepContext, disk};

/// Every one-line list of sources. Ansible writes them all back, each line in its own layout.
#[derive(Clone, PartialEq)]
struct Lists(Vec<(PathBuf, Vec<Line>)>);

#[derive(Clone, PartialEq)]
struct Line {
    is_enabled: bool,
    text: String,
    comment: String,
}

pub fn converge(wanted: &AptRepository, pass: &Pass) -> Result<()> {
    let step = pass.step;
    let (mut before, unfinished) = (Lists::read(step)?, unfinished(wanted, step));
    let after = before.with(wanted, wanted.absent, step);
    if after != before {
        pass.needs(format_args!(
            "{} is {}listed",
            wanted.line,
            if wanted.absent { "" } else { "not " }
        ))?;
    } else if unfinished.read().is_some() {
        pass.needs("the refresh after a change was cut off")?;
        before = after.with(wanted, true, step);
    } else {
        return Ok(());
    }
    if wanted.refresh {
        unfinished.write(&wanted.line)?;
    }
    let is_new_line = !wanted.absent && before.lines().all(|line| line.text != wanted.line);
    let own_file = step.machine.path(&wanted.path);
    after.save(is_new_line.then_some((&own_file, &wanted.attributes)), pass)?;
    if wanted.refresh
        && let Err(error) = refresh::now(step)
    {
        if before.0.iter().all(|(path, _)| *path != own_file) {
            disk::remove_file(&own_file)?;
        }
        before.save(None, pass)?;
        return unfinished.remove().and(Err(error));
    }
    unfinished.remove()
}

/// This exists from a change until the end of the refresh that follows it.
fn unfinished(wanted: &AptRepository, step: &StepContext) -> Note {
    Note::about(step, "unrefreshed", &wanted.line)
}

impl Lists {
    fn read(step: &StepContext) -> Result<Self> {
        let is_list = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.ends_with(".list") && !name.starts_with('.')
        };
        let main = Some(step.machine.path(MAIN_LIST)).filter(|path| path.is_file());
        let paths =
            main.into_iter().chain(disk::entries(step.machine.path(FOLDER)).filter(is_list));
        let read = |path: PathBuf| {
            let text = fs::read_to_string(&path);
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            Ok((path, text.lines().map(Line::parse).collect()))
        };
        paths.map(read).collect::<Result<_>>().map(Self)
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        self.0.iter().flat_map(|(_, lines)| lines)
    }

    /// These lists with the source taken out, or else enabled wherever it is, or else added.
    fn with(&self, wanted: &AptRepository, absent: bool, step: &StepContext) -> Self {
        let mut lists = self.0.clone();
        for (_, lines) in &mut lists {
            match absent {
                true => lines.retain(|line| !line.is_enabled || line.text != wanted.line),
                false => lines.iter_mut().for_each(|it| it.is_enabled |= it.text == wanted.line),
            }
        }
        if !absent && self.lines().all(|line| line.text != wanted.line) {
            let (own_file, line) = (step.machine.path(&wanted.path), Line::parse(&wanted.line));
            match lists.iter_mut().find(|(path, _)| *path == own_file) {
                Some((_, lines)) => lines.push(line),
                None => lists.push((own_file, vec![line])),
            }
        }
        Self(lists)
    }

    /// Removes the files that have no lines. One file may be given attributes.
    fn save(&self, given: Option<(&PathBuf, &Attributes)>, pass: &Pass) -> Result<()> {
        for (path, lines) in &self.0 {
            if lines.is_empty() {
                pass.enter([(path.clone(), Edit::new(How::Edit, Held::Absent))])?;
                disk::remove_file(path)?;
                continue;
            }
            let attributes = given.filter(|(file, _)| *file == path).map(|it| it.1.clone());
            let text: String = lines.iter().map(Line::written).collect();
            let target = path.canonicalize().unwrap_or(path.clone());
            if !fs::read(&target).is_ok_and(|present| present == text.as_bytes()) {
                pass.enter([(
                    target.clone(),
                    Edit::new(How::Edit, Held::File(Digest::of(&text))),
                )])?;
            }
            disk::write_bytes(&target, text.as_bytes(), &attributes.unwrap_or_default())?;
        }
        Ok(())
    }
}

impl Line {
    fn parse(line: &str) -> Self {
        let disabled = line.trim().strip_prefix('#');
        let rest = disabled.unwrap_or(line.trim());
        let parts = rest.split_once('#').filter(|(text, _)| !text.is_empty());
        let (text, comment) = parts.unwrap_or((rest, ""));
        let words: Vec<_> = text.split_whitespace().collect();
        let is_source = matches!(words[..], ["deb" | "deb-src", ..]);
        Self {
            is_enabled: disabled.is_none(),
            text: if is_source { words.join(" ") } else { text.trim().to_owned() },
            comment: comment.trim().to_owned(),
        }
    }

    fn written(&self) -> String {
        let start = if self.is_enabled { "" } else { "# " };
        let middle = if self.comment.is_empty() { "" } else { " # " };
        format!("{start}{}{middle}{}\n", self.text, self.comment)
    }
}
