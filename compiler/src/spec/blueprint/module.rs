//! The modules that a blueprint lists, and which of them are startup-script modules.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::spec::duplicates::duplicate;
use crate::spec::report::Report;
use crate::spec::value::{Node, Span, Value};
use crate::spec::{codes, keys};

/// Where the Toolkit has its own module.
pub const BUILT_IN_SOURCE: &str = "modules/scripts/startup-script";
/// In a copy that `bootpack migrate` has made of a module, the folder with the modules that it calls.
pub const CALLED_MODULES: &str = "toolkit";
/// Is in every tag of the git repository that bootpack 0.2 made of all the Toolkit's modules.
const COPY_TAG_MARK: &str = "-bootpack-";

/// Whose code a startup-script module is, or the one inside another module.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Maker {
    Bootpack,
    Toolkit,
    /// A fork or a local copy of the Toolkit's, which may have changes of its own.
    Unknown,
}

pub struct Module<'a> {
    pub id: &'a str,
    pub id_span: Span,
    pub source: &'a str,
    pub node: &'a Node,
    /// Its group's position, and its own in that group.
    pub position: [usize; 2],
    /// Whether it comes from the git repository that bootpack 0.2 made.
    is_from_git_copy: bool,
}

impl<'a> Module<'a> {
    pub fn uses(&self) -> Vec<&'a Node> {
        self.node.get("use").map(Node::flattened).unwrap_or_default()
    }

    /// The source without its version or a closing slash.
    pub fn source_path(&self) -> &'a str {
        self.source.split('?').next().unwrap_or_default().trim_end_matches('/')
    }

    /// The name of its folder, such as `vm-instance`.
    pub fn kind(&self) -> &'a str {
        self.source_path().rsplit('/').next().unwrap_or_default()
    }

    pub fn setting(&self, name: &str) -> Option<&'a Node> {
        self.node.get("settings")?.get(name)
    }

    pub fn is_startup_script(&self, folder: &Path) -> bool {
        match self.kind() {
            "startup-script" | "bootpack" => true,
            "terraform" if self.source_path().contains("bootpack") => true,
            _ => self.is_local_copy_of_ours(folder),
        }
    }

    /// The folders that a local source may stand for. The Toolkit starts it at the working folder.
    fn local_folders(&self, folder: &Path) -> Vec<PathBuf> {
        let path = self.source_path();
        let starts = [folder, Path::new("")].into_iter().filter(|_| path.starts_with(['.', '/']));
        starts.map(|start| start.join(path)).collect()
    }

    fn is_local_copy_of_ours(&self, folder: &Path) -> bool {
        self.local_folders(folder).iter().any(|local| is_our_module(local))
    }

    /// Whether it is a copy that `bootpack migrate` has made. One that is not there is judged by its path.
    fn calls_ours(&self, folder: &Path) -> bool {
        match self.local_folders(folder).iter().find(|local| local.is_dir()) {
            Some(local) => is_our_module(&local.join(CALLED_MODULES).join(BUILT_IN_SOURCE)),
            None => self.source.starts_with("./bootpack-modules/"),
        }
    }

    /// Its folder in the Toolkit, where it comes from there.
    pub fn path_in_toolkit(&self) -> Option<&'a str> {
        let path = self.source_path();
        if is_built_in(path) {
            return Some(path);
        }
        let (repository, folder) = path.rsplit_once("//")?;
        let repository = repository.trim_end_matches(".git").to_lowercase();
        let names = ["googlecloudplatform/cluster-toolkit", "googlecloudplatform/hpc-toolkit"];
        let is_official = names.iter().any(|name| repository.ends_with(name));
        (is_official || self.is_from_git_copy).then_some(folder)
    }

    /// The version of the Toolkit that the blueprint asks for, if it asks for one.
    pub fn toolkit_version(&self, document: &'a Node) -> Option<&'a str> {
        let version = match is_built_in(self.source) {
            true => document.get("toolkit_modules_version")?.scalar()?,
            false => self.source.split(['?', '&']).find_map(|part| part.strip_prefix("ref="))?,
        };
        (!self.is_from_git_copy).then_some(version)
    }

    /// Where it is in the file, as a JSON pointer.
    pub fn pointer(&self) -> String {
        let [group, position] = self.position;
        format!("/deployment_groups/{group}/modules/{position}")
    }

    /// Also true for a remote module that only looks like one.
    pub fn may_be_startup_script(&self, folder: &Path) -> bool {
        self.is_startup_script(folder) || self.looks_like_ours()
    }

    pub fn maker(&self, folder: &Path) -> Maker {
        let has_our_name = self.kind() != "startup-script" && self.may_be_startup_script(folder);
        let is_local = self.is_local_copy_of_ours(folder) || self.calls_ours(folder);
        if self.is_from_git_copy || has_our_name || is_local {
            Maker::Bootpack
        } else if self.path_in_toolkit().is_some() {
            Maker::Toolkit
        } else {
            Maker::Unknown
        }
    }

    /// A fork or mirror can have any address, and bootpack does not download it. So a remote module
    /// is judged by its settings, and by whether it is its repository's `terraform` folder.
    pub fn looks_like_ours(&self) -> bool {
        let path = self.source_path();
        let is_remote = !is_built_in(path) && !path.starts_with(['.', '/']);
        let settings = self.node.get("settings").map(Node::entries).unwrap_or_default();
        let names = || settings.iter().map(|entry| &*entry.key);
        let is_option = |name| keys::options::OPTIONS.iter().any(|option| option.key.name == name);
        let is_telling = |name| matches!(name, "runners" | "bundle_role" | "bundle_stage");
        let has_only_ours = names().all(|name| keys::setting(name).is_some());
        let is_in_our_folder = path.ends_with("/terraform");
        is_remote
            && ((names().any(is_telling) && (has_only_ours || is_in_our_folder))
                || (names().any(is_option) && has_only_ours && is_in_our_folder))
    }

    pub fn is_packer(&self) -> bool {
        self.node.get("kind").and_then(Node::scalar) == Some("packer")
            || self.source_path().ends_with("packer/custom-image")
    }
}

pub fn is_our_module(folder: &Path) -> bool {
    let metadata = fs::read_to_string(folder.join("metadata.yaml"));
    metadata.is_ok_and(|text| text.contains("inject_module_id: bundle_name"))
}

/// Whether `gcluster` takes the module from its own Toolkit, or from `toolkit_modules_url`.
pub(super) fn is_built_in(source: &str) -> bool {
    source.starts_with("modules/") || source.starts_with("community/")
}

pub fn uses_git_copy(document: &Node) -> bool {
    let version = document.get("toolkit_modules_version").and_then(Node::scalar);
    version.is_some_and(|version| version.contains(COPY_TAG_MARK))
}

pub fn modules<'a>(document: &'a Node, report: &mut Report) -> Vec<Module<'a>> {
    let mut modules = Vec::new();
    let mut first_spans = HashMap::new();
    let uses_copy = uses_git_copy(document);
    for (in_blueprint, group) in list(document, "deployment_groups", report).iter().enumerate() {
        for (in_group, node) in list(group, "modules", report).iter().enumerate() {
            let text = |key| node.get(key).and_then(|value| Some((value.scalar()?, value.span)));
            let (Some((id, id_span)), Some((source, _))) = (text("id"), text("source")) else {
                let message = "a module needs an `id` and a `source`";
                report
                    .error(codes::MISSING_KEY, node.span, message)
                    .hint("check the indentation of its keys");
                continue;
            };
            let position = [in_blueprint, in_group];
            let names_copy = source.split_once('?').is_some_and(|it| it.1.contains(COPY_TAG_MARK));
            let is_from_git_copy = names_copy || uses_copy && is_built_in(source);
            match first_spans.insert(id, id_span) {
                Some(first) => duplicate(&format!("id: {id}"), first, id_span, report),
                None => {
                    modules.push(Module { id, id_span, source, node, position, is_from_git_copy })
                }
            }
        }
    }
    modules
}

fn list<'a>(parent: &'a Node, key: &str, report: &mut Report) -> &'a [Node] {
    let Some(node) = parent.get(key) else { return &[] };
    if !matches!(node.value, Value::List(_)) {
        let message = format!("`{key}` must be a list, not {}", node.kind());
        report.error(codes::WRONG_TYPE, node.span, message).hint("start each item with `- `");
    }
    node.items()
}

pub fn mapping<'a>(parent: &'a Node, key: &str, report: &mut Report) -> Option<&'a Node> {
    let node = parent.get(key)?;
    if !matches!(node.value, Value::Map(_)) {
        let message = format!("`{key}` must be a mapping, not {}", node.kind());
        report
            .error(codes::WRONG_TYPE, node.span, message)
            .hint("write one `name: value` on each line");
    }
    Some(node)
}
