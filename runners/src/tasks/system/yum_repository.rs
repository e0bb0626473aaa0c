//! The `yum_repository` module.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::Digest;
use bootpack_bundle::task::system::YumRepository;

use crate::claims::Edit;
use crate::disk::Held;
use crate::disk::{self, Metadata, Source};
use crate::effects::How;
use crate::{Pass, StepContext};

/// A name and its settings, in the order of the file.
type Section = (String, Vec<(String, String)>);

/// What a file must hold. No bytes mean that there must be no file.
struct Planned {
    path: PathBuf,
    bytes: Option<Vec<u8>>,
    /// Ansible reports a change whenever it reads other values than it was given, even if it then
    /// writes the same bytes, as it does for a value that ends in a line break.
    settings_differ: bool,
}

pub fn converge(wanted: &YumRepository, pass: &Pass) -> Result<()> {
    let planned = plan(wanted, pass.step)?;
    if planned.settings_differ {
        pass.needs(format_args!("{} has other settings for {}", wanted.path, wanted.id))?;
    }
    let Some(bytes) = &planned.bytes else {
        let path = pass.step.machine.path(&wanted.path);
        if planned.settings_differ {
            pass.enter([(path.clone(), Edit::new(How::Edit, Held::Absent))])?;
            disk::remove_file(&path)?;
        }
        return Ok(());
    };
    let metadata = Metadata::resolve(&wanted.attributes, disk::FILE_MODE)?;
    if let Some(how) = disk::difference(&planned.path, Source::Bytes(bytes), &metadata) {
        let edit = Edit::new(How::Edit, Held::File(Digest::of(bytes))).with(metadata);
        pass.will_change(&planned.path, how, edit)?;
        disk::write(&planned.path, Source::Bytes(bytes), &metadata)?;
    }
    Ok(())
}

fn plan(wanted: &YumRepository, step: &StepContext) -> Result<Planned> {
    let path = step.machine.path(&wanted.path);
    let folder = path.parent().context("the file has no folder")?;
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    let path = fs::canonicalize(&path).unwrap_or(path);
    let unreadable = || format!("cannot read {}", wanted.path);
    let present = disk::read_if_present(&path).with_context(unreadable)?;
    let text = str::from_utf8(present.as_deref().unwrap_or_default()).with_context(unreadable)?;
    let mut sections = parse(text).with_context(unreadable)?;

    let own = sections.iter().position(|(id, _)| *id == wanted.id).map(|at| sections.remove(at));
    let own = own.map(|(_, settings)| BTreeMap::from_iter(settings));
    let settings = Some(&wanted.settings).filter(|settings| !settings.is_empty());
    if own.as_ref() == settings {
        return Ok(Planned { path, bytes: present, settings_differ: false });
    }
    sections.extend(settings.map(|it| (wanted.id.clone(), it.clone().into_iter().collect())));
    let bytes = (!sections.is_empty()).then(|| written(&sections).into_bytes());
    Ok(Planned { path, bytes, settings_differ: true })
}

/// Reads the file as Python's configparser does, which drops comments and lowers the names' case.
fn parse(text: &str) -> Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    let mut setting_indent = 0;
    for (number, line) in (1..).zip(text.lines()) {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        let last_setting = sections.last_mut().and_then(|(_, settings)| settings.last_mut());
        if content.starts_with(['#', ';']) {
            continue;
        }
        match last_setting {
            Some((_, value)) if content.is_empty() || indent > setting_indent => {
                *value += &format!("\n{content}");
                continue;
            }
            _ if content.is_empty() => continue,
            _ => setting_indent = indent,
        }
        let wrong = || format!("line {number} is not a new section or setting");
        if let Some((id, _)) = content.strip_prefix('[').and_then(|it| it.rsplit_once(']')) {
            ensure!(sections.iter().all(|(other, _)| other != id), wrong());
            sections.push((id.to_owned(), Vec::new()));
        } else {
            let (name, value) = content.split_once(['=', ':']).with_context(wrong)?;
            let (name, (_, settings)) =
                (name.trim().to_lowercase(), sections.last_mut().with_context(wrong)?);
            ensure!(!name.is_empty() && settings.iter().all(|(other, _)| *other != name), wrong());
            settings.push((name, value.trim().to_owned()));
        }
    }
    for (_, value) in sections.iter_mut().flat_map(|(_, settings)| settings) {
        value.truncate(value.trim_end().len());
    }
    Ok(sections)
}

fn written(sections: &[Section]) -> String {
    let mut text = String::new();
    for (id, settings) in sections {
        text += &format!("[{id}]\n");
        for (name, value) in settings {
            text += &format!("{name} = {}\n", value.replace('\n', "\n\t"));
        }
        text.push('\n');
    }
    text
}
