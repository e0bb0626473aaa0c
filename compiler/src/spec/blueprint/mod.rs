//! Finds a blueprint's startup-script modules and works out their settings as the Toolkit would.

mod ansible;
mod delivery;
mod deployed;
mod flow;
mod images;
mod machines;
mod module;
mod outputs;
mod packer;
mod placeholders;
mod scope;
mod strings;
mod survey;
mod types;
mod wiring;

use std::path::Path;

use anyhow::Result;
use bootpack_bundle::bail_with;

pub use self::delivery::Delivery;
use self::flow::Flow;
pub use self::machines::{Machine, Metadata, REPORTS_KEY};
pub use self::module::{BUILT_IN_SOURCE, CALLED_MODULES, Maker, is_our_module};
use self::module::{Module, is_built_in, mapping, modules};
use self::outputs::Outputs;
pub use self::placeholders::fill_with_placeholders;
use self::scope::Blueprint;
pub use self::survey::{OtherModule, ScriptModule, Survey};
use super::keys;
use super::overrides::Overrides;
use super::report::{Report, nearest, quoted, suggest};
use super::validate::Purpose;
use super::value::Node;
use crate::spec::codes;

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

pub fn is_blueprint(document: &Node) -> bool {
    document.entries().iter().any(|e| matches!(&*e.key, "blueprint_name" | "deployment_groups"))
}

pub struct Request<'a> {
    pub folder: &'a Path,
    pub module: Option<&'a str>,
    pub overrides: &'a Overrides,
    pub purpose: Purpose,
}

pub struct Found {
    /// The id and evaluated settings of the chosen module, or for `check` of all of them.
    pub settings: Vec<(String, Node)>,
    pub deliveries: Vec<Delivery>,
    pub modules_as_deployed: Vec<String>,
}

pub fn read(document: &Node, request: &Request, report: &mut Report) -> Result<Found> {
    let Request { folder, overrides, purpose, .. } = *request;
    warn_of_unknown_keys(document, report);
    let modules = modules(document, report);
    let chosen = choose(&modules, request)?;
    if chosen.is_empty() {
        let span = document.entries().first().map_or(document.span, |entry| entry.key_span);
        (report.add(
            codes::UNKNOWN_MODULE,
            purpose.open_value(),
            span,
            "the blueprint has no startup-script module",
        ))
        .hint("if one has a source that bootpack does not recognise, name it with --module");
    }
    let declared = mapping(document, "vars", report).map(Node::entries).unwrap_or_default();
    // The deployment has the values that were given for the blueprint's blanks.
    let deployed = overrides.deployed.iter().filter_map(|(_, earlier)| earlier.get("vars"));
    let for_blanks = deployed
        .flat_map(Node::entries)
        .filter(|given| declared.iter().all(|own| own.key != given.key || own.node.is_null()));
    let variables = declared.iter().chain(for_blanks);
    let variables = variables.chain(&overrides.file_variables).chain(&overrides.variables);
    let outputs = [&overrides.outputs[..], &overrides.file_outputs].concat();
    let mut blueprint = Blueprint {
        report,
        folder,
        module_ids: modules.iter().map(|module| module.id).collect(),
        variables: variables.map(|entry| (&*entry.key, entry)).collect(),
        outputs: &outputs,
        state: Default::default(),
    };
    blueprint.check_overrides(document, overrides);
    let mut modules_as_deployed = Vec::new();
    if let Some((values, earlier)) = &overrides.deployed {
        let (unchanged, known) = blueprint.as_deployed(&modules, earlier, values);
        modules_as_deployed = unchanged;
        blueprint.state.outputs = Outputs::Known(known);
    }

    let (mut all, flow) = (Vec::new(), Flow::of(&modules, folder));
    for module in chosen {
        blueprint.report.subject.module = Some(module.id.into());
        let settings = blueprint.module_settings(module, &modules);
        if purpose == Purpose::Check {
            blueprint.check_roles_reach_users(module, &settings, &modules);
            types::warn_of_wrong_types(&settings, &keys::SETTINGS, blueprint.report);
        }
        if matches!(purpose, Purpose::Check | Purpose::Build) {
            packer::check_recording(module, &settings, &flow, blueprint.report);
        }
        let has_stage_flag = overrides.settings.iter().any(|it| &*it.key == "bundle_stage");
        if (purpose == Purpose::Check || purpose.is_build()) && !has_stage_flag {
            packer::check_stage(module, &settings, &flow, blueprint.report);
        }
        all.push((module.id.to_owned(), settings));
    }
    Ok(Found { settings: all, deliveries: delivery::deliveries(&flow), modules_as_deployed })
}

/// A misspelt `vars`, or a variable that lost its indentation, would otherwise be ignored silently.
fn warn_of_unknown_keys(document: &Node, report: &mut Report) {
    for entry in document.entries().iter().filter(|entry| !TOP_KEYS.contains(&&*entry.key)) {
        let hint = match nearest(&entry.key, TOP_KEYS.iter().copied()) {
            Some(near) if keys::setting(&entry.key).is_none() => {
                format!("did you mean `{near}`?")
            }
            _ => "it is ignored; check its indentation".to_owned(),
        };
        let message = format!("unknown blueprint key {}", quoted(&entry.key));
        report.warning(codes::UNKNOWN_KEY, entry.key_span, message).hint(hint);
    }
}

fn choose<'a>(modules: &'a [Module<'a>], request: &Request) -> Result<Vec<&'a Module<'a>>> {
    let is_certain = |module: &Module| module.is_startup_script(request.folder);
    // A guess must not make --module necessary where one module is certain.
    let may_guess = request.purpose.covers_every_module() || !modules.iter().any(is_certain);
    let is_ours = |module: &&Module| is_certain(module) || (may_guess && module.looks_like_ours());
    let ours: Vec<_> = modules.iter().filter(is_ours).collect();
    let ids: Vec<_> = ours.iter().map(|module| module.id).collect();
    let Some(id) = request.module else {
        if ours.len() > 1 && !request.purpose.covers_every_module() {
            let ids = crate::text::printable(&ids.join(", ")).into_owned();
            bail_with!(
                codes::SEVERAL_MODULES,
                "the blueprint has several startup-script modules; pick one with --module: {ids}"
            );
        }
        return Ok(ours);
    };
    // A fork or a renamed copy can have any source, but not one of the Toolkit's other modules.
    let may_be_ours = |module: &Module| ids.contains(&id) || !is_built_in(module.source);
    match modules.iter().find(|module| module.id == id && may_be_ours(module)) {
        Some(module) => Ok(vec![module]),
        None if ids.is_empty() => {
            bail_with!(codes::UNKNOWN_MODULE, "the blueprint has no startup-script module")
        }
        None => bail_with!(
            codes::UNKNOWN_MODULE,
            "no startup-script module has the id {}; {}",
            quoted(id),
            suggest(id, &ids)
        ),
    }
}

impl Blueprint<'_> {
    /// A misspelt name on the command line would otherwise be ignored silently.
    fn check_overrides(&mut self, document: &Node, overrides: &Overrides) {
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
                self.report.warning(codes::NO_EFFECT, entry.key_span, message).hint(hint);
            }
        }
        for entry in &overrides.outputs {
            let module = entry.key.split('.').next().unwrap_or_default();
            if !self.module_ids.contains(&module) {
                let message = format!("the blueprint has no module {}", quoted(module));
                self.report
                    .error(codes::UNKNOWN_MODULE, entry.key_span, message)
                    .hint(suggest(module, &self.module_ids));
            }
        }
    }
}
