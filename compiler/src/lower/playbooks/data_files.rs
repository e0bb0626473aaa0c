//! The files that the data runners before a playbook put on the node.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::{Attributes, Destination, Mode};

use super::needs_ansible::leave;
use crate::files::read_file;
use crate::spec::{Body, Runner, RunnerKind};

/// Of a playbook, a template, a file of variables or a script that is searched.
pub const MOST_TEXT_BYTES: u64 = 16 << 20;

/// A file or folder that `src` names. At least one of `on_node` and `carried` is set.
#[derive(Debug, Clone)]
pub struct Source {
    /// Its absolute path. Unset for a bare name, which is in the run's temporary folder.
    pub on_node: Option<String>,
    /// What an earlier data runner puts there, if the author's machine has it.
    pub carried: Option<Carried>,
    /// Those that the data runner sets.
    pub attributes: Attributes,
}

#[derive(Debug, Clone)]
pub enum Carried {
    Bytes(Vec<u8>),
    /// On the author's machine.
    File(PathBuf),
    /// On the author's machine.
    Folder(PathBuf),
}

pub struct DataFiles<'a> {
    pub playbook: &'a Destination,
    pub earlier: &'a [&'a Runner],
}

/// The text of a runner whose file is on the author's machine.
pub fn text_of(body: &Body) -> Option<String> {
    let bytes = match body {
        Body::Inline(bytes) => bytes.clone(),
        Body::File(path) => read_file(path, MOST_TEXT_BYTES).ok()?,
        _ => return None,
    };
    String::from_utf8(bytes).ok().filter(|text| text.len() as u64 <= MOST_TEXT_BYTES)
}

impl DataFiles<'_> {
    /// Looks for a relative `src` in `subfolder` of the playbook's folder, and then in that folder.
    pub fn find(&self, src: &str, subfolder: &str) -> Result<Source> {
        let parts: Vec<_> = src.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if parts.is_empty() || parts.contains(&"..") || src.starts_with('~') || src.contains('$') {
            leave!("the source `{src}` is not a plain path");
        }
        let (path, folder) = (parts.join("/"), self.folder());
        if src.starts_with('/') {
            let on_node = Source {
                on_node: Some(format!("/{path}")),
                carried: None,
                attributes: Attributes::default(),
            };
            return Ok(self.written(&format!("/{path}")).unwrap_or(on_node));
        }
        let places = [format!("{folder}{subfolder}/{path}"), format!("{folder}{path}")];
        match places.iter().find_map(|place| self.written(place)) {
            Some(source) if source.on_node.is_some() || source.carried.is_some() => Ok(source),
            Some(_) => leave!("what `{src}` holds is known only on the node"),
            None => leave!("no data runner before the playbook writes `{src}`"),
        }
    }

    /// The text at an absolute path, or at one in the run's temporary folder.
    pub fn text(&self, path: &str) -> Option<String> {
        match self.written(path.strip_prefix("./").unwrap_or(path))?.carried? {
            Carried::Bytes(bytes) => text_of(&Body::Inline(bytes)),
            Carried::File(path) => text_of(&Body::File(path)),
            Carried::Folder(_) => None,
        }
    }

    /// Ansible reads variables, settings and modules from beside the playbook and from /etc/ansible.
    pub fn refuse_configuration(&self) -> Result<()> {
        let beside = [
            "group_vars",
            "host_vars",
            "library",
            "action_plugins",
            "filter_plugins",
            "test_plugins",
            "vars_plugins",
        ];
        let places = beside.map(|name| format!("{}{name}", self.folder()));
        for place in places.iter().map(String::as_str).chain([
            "ansible.cfg",
            "/etc/ansible",
            "/root/.ansible.cfg",
        ]) {
            let is_below =
                |runner: &&Runner| Path::new(runner.destination.as_str()).starts_with(place);
            let is_in_folder = self.written(place).is_some_and(|source| source.carried.is_some());
            if is_in_folder
                || self.earlier.iter().filter(|it| it.kind == RunnerKind::Data).any(is_below)
            {
                leave!("a data runner writes {place}, which Ansible would read");
            }
        }
        Ok(())
    }

    /// With its final slash, or empty for the temporary folder.
    fn folder(&self) -> &str {
        let playbook = self.playbook.as_str();
        &playbook[..playbook.rfind('/').map_or(0, |slash| slash + 1)]
    }

    /// What the last data runner that writes `path` puts there.
    fn written(&self, path: &str) -> Option<Source> {
        let data = self.earlier.iter().enumerate().rev().filter(|it| it.1.kind == RunnerKind::Data);
        let (at, (carried, attributes)) =
            data.filter_map(|(at, it)| Some((at, part_of(it, path)?))).next()?;
        // A script in between that names the file may change it.
        let name = path.rsplit('/').next().unwrap_or(path);
        let mut scripts = self.earlier[at..].iter().filter(|it| it.kind == RunnerKind::Shell);
        let may_change =
            scripts.any(|it| text_of(&it.body).is_some_and(|text| text.contains(name)));
        let on_node = path.starts_with('/').then(|| path.to_owned());
        Some(Source { on_node, carried: carried.filter(|_| !may_change), attributes })
    }
}

/// Nothing if the runner does not write `path`.
fn part_of(runner: &Runner, path: &str) -> Option<(Option<Carried>, Attributes)> {
    let inside = Path::new(path).strip_prefix(runner.destination.as_str()).ok()?;
    let (is_whole, attributes) = (inside.as_os_str().is_empty(), runner.attributes.clone());
    let carried = match &runner.body {
        Body::Inline(bytes) if is_whole => Some(Carried::Bytes(bytes.clone())),
        Body::File(file) if is_whole => Some(Carried::File(file.clone())),
        Body::Folder(folder) if is_whole => Some(Carried::Folder(folder.clone())),
        Body::Folder(folder) => {
            let local = folder.canonicalize().ok()?.join(inside);
            let status = local.symlink_metadata().ok()?;
            // On the node, a link may lead somewhere else.
            let has_no_link = local.canonicalize().is_ok_and(|real| real == local);
            let carried =
                if status.is_dir() { Carried::Folder(local) } else { Carried::File(local) };
            let mode = Some(Mode::new(status.permissions().mode()));
            return Some((has_no_link.then_some(carried), Attributes { mode, ..attributes }));
        }
        _ => None,
    };
    Some((carried, attributes))
}
