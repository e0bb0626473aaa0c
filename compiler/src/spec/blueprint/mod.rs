//! Finds a blueprint's startup-script modules and works out their settings as the Toolkit would.

mod scope;
mod strings;
mod types;
mod wiring;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use self::scope::Blueprint;
use super::overrides::Overrides;
use super::report::{Report, nearest, quoted, suggest};
use super::validate::Purpose;
use super::value::{Node, Span, Value};
use super::{keys, read};

const TOP_KEYS: &[&str] = &[
    "blueprint_name",
    "deployment_groups",
    "ghpc_version",
    "terraform_backend_defaults",
    "terraform_providers",
    "toolkit_modules_url",
    "toolkit_modules_version",
    "validation_level",
    "validators",
    "vars",
];

struct Module<'a> {
    id: &'a str,
    id_span: Span,
    source: &'a str,
    node: &'a Node,
}

impl<'a> Module<'a> {
    fn uses(&self) -> Vec<&'a Node> {
        self.node.get("use").map(Node::flattened).unwrap_or_default()
    }

    /// The source without its version or a closing slash.
    fn source_path(&self) -> &'a str {
        self.source.split('?').next().unwrap_or_default().trim_end_matches('/')
    }

    fn is_startup_script(&self, folder: &Path) -> bool {
        let path = self.source_path();
        let is_ours = |start: &Path| {
            let metadata = fs::read_to_string(start.join(path).join("metadata.yaml"));
            metadata.is_ok_and(|text| text.contains("inject_module_id: bundle_name"))
        };
        // The Toolkit starts a module's path at the working folder.
        let is_copy_of_ours = || is_ours(folder) || is_ours(Path::new(""));
        match path.rsplit('/').next() {
            Some("startup-script" | "bootpack") => true,
            Some("terraform") if path.contains("bootpack") => true,
            _ => path.starts_with(['.', '/']) && is_copy_of_ours(),
        }
    }
}

pub fn is_blueprint(document: &Node) -> bool {
    document.entries().iter().any(|e| matches!(&*e.key, "blueprint_name" | "deployment_groups"))
}

pub struct Request<'a> {
    pub folder: &'a Path,
    pub module: Option<&'a str>,
    pub overrides: &'a Overrides,
    pub purpose: Purpose,
}

/// The id and evaluated settings of the chosen module, or for `check` of all of them.
pub fn settings(
    document: &Node,
    request: &Request,
    report: &mut Report,
) -> Result<Vec<(String, Node)>> {
    let Request { folder, overrides, purpose, .. } = *request;
    stray_keys(document, report);
    let modules = modules(document, report);
    let chosen = choose(&modules, request)?;
    if chosen.is_empty() {
        let span = document.entries().first().map_or(document.span, |entry| entry.key_span);
        (report.add(purpose.open_value(), span, "the blueprint has no startup-script module"))
            .hint("if one has a source that bootpack does not recognise, name it with --module");
    }
    let declared = mapping(document, "vars", report).map(Node::entries).unwrap_or_default();
    let variables = declared.iter().chain(&overrides.file_variables).chain(&overrides.variables);
    let mut blueprint = Blueprint {
        report,
        folder,
        module_ids: modules.iter().map(|module| module.id).collect(),
        variables: variables.map(|entry| (&*entry.key, entry)).collect(),
        outputs: &overrides.outputs,
        progress: Default::default(),
    };
    blueprint.unused_overrides(document, overrides);

    let mut all = Vec::new();
    for module in chosen {
        blueprint.report.subject.module = Some(module.id.to_owned());
        let settings = blueprint.module_settings(module, &modules);
        if purpose == Purpose::Check {
            blueprint.roles_reach_users(module, &settings, &modules);
            types::warn_of_misfits(&settings, keys::SETTINGS, blueprint.report);
        }
        all.push((module.id.to_owned(), settings));
    }
    Ok(all)
}

/// A misspelt `vars`, or a variable that lost its indentation, would go unused without a word.
fn stray_keys(document: &Node, report: &mut Report) {
    for entry in document.entries().iter().filter(|entry| !TOP_KEYS.contains(&&*entry.key)) {
        let hint = match nearest(&entry.key, TOP_KEYS.iter().copied()) {
            Some(near) if keys::find(keys::SETTINGS, &entry.key).is_none() => {
                format!("did you mean `{near}`?")
            }
            _ => "it is ignored; check its indentation".to_owned(),
        };
        let message = format!("unknown blueprint key {}", quoted(&entry.key));
        report.warning(entry.key_span, message).hint(hint);
    }
}

fn modules<'a>(document: &'a Node, report: &mut Report) -> Vec<Module<'a>> {
    let mut modules = Vec::new();
    let mut first_spans = HashMap::new();
    for group in list(document, "deployment_groups", report) {
        for node in list(group, "modules", report) {
            let text = |key| node.get(key).and_then(|value| Some((value.scalar()?, value.span)));
            let (Some((id, id_span)), Some((source, _))) = (text("id"), text("source")) else {
                let message = "a module needs an `id` and a `source`";
                report.error(node.span, message).hint("check the indentation of its keys");
                continue;
            };
            match first_spans.insert(id, id_span) {
                Some(first) => read::duplicate(&format!("id: {id}"), first, id_span, report),
                None => modules.push(Module { id, id_span, source, node }),
            }
        }
    }
    modules
}

fn choose<'a>(modules: &'a [Module<'a>], request: &Request) -> Result<Vec<&'a Module<'a>>> {
    let ours: Vec<_> = modules.iter().filter(|m| m.is_startup_script(request.folder)).collect();
    let ids: Vec<_> = ours.iter().map(|module| module.id).collect();
    let Some(id) = request.module else {
        if ours.len() > 1 && request.purpose != Purpose::Check {
            let ids = crate::text::printable(&ids.join(", ")).into_owned();
            bail!(
                "the blueprint has several startup-script modules; pick one with --module: {ids}"
            );
        }
        return Ok(ours);
    };
    // A fork or a renamed copy can have any source, but not one of the Toolkit's other modules.
    let may_be_ours = |module: &Module| {
        ids.contains(&id)
            || !["modules/", "community/"].iter().any(|p| module.source.starts_with(p))
    };
    match modules.iter().find(|module| module.id == id && may_be_ours(module)) {
        Some(module) => Ok(vec![module]),
        None if ids.is_empty() => bail!("the blueprint has no startup-script module"),
        None => bail!("no startup-script module has the id {}; {}", quoted(id), suggest(id, &ids)),
    }
}

impl Blueprint<'_> {
    /// A misspelt name on the command line would otherwise change nothing, without a word.
    fn unused_overrides(&mut self, document: &Node, overrides: &Overrides) {
        let text = self.report.source_text(document.span);
        let declared = document.get("vars").map(Node::entries).unwrap_or_default();
        let known =
            || declared.iter().map(|e| &*e.key).chain(keys::SETTINGS.iter().map(|k| k.name));
        for entry in &overrides.variables {
            let name = &*entry.key;
            let is_used =
                ["vars", "var"].iter().any(|root| text.contains(&format!("{root}.{name}")));
            if !is_used && known().all(|known| known != name) {
                let hint = match nearest(name, known()) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "no startup script is changed by it".to_owned(),
                };
                let message = format!("the blueprint has no variable {}", quoted(name));
                self.report.warning(entry.key_span, message).hint(hint);
            }
        }
        for entry in &overrides.outputs {
            let module = entry.key.split('.').next().unwrap_or_default();
            if !self.module_ids.contains(&module) {
                let message = format!("the blueprint has no module {}", quoted(module));
                self.report.error(entry.key_span, message).hint(suggest(module, &self.module_ids));
            }
        }
    }
}

fn list<'a>(parent: &'a Node, key: &str, report: &mut Report) -> &'a [Node] {
    let Some(node) = parent.get(key) else { return &[] };
    if !matches!(node.value, Value::List(_)) {
        let message = format!("`{key}` must be a list, not {}", node.kind());
        report.error(node.span, message).hint("start each item with `- `");
    }
    node.items()
}

fn mapping<'a>(parent: &'a Node, key: &str, report: &mut Report) -> Option<&'a Node> {
    let node = parent.get(key)?;
    if !matches!(node.value, Value::Map(_)) {
        let message = format!("`{key}` must be a mapping, not {}", node.kind());
        report.error(node.span, message).hint("write one `name: value` on each line");
    }
    Some(node)
}
