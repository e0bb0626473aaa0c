//! The module's inputs, laid out as `terraform fmt` would.

use crate::spec::keys::key::{Fallback, Key, Shape};
use crate::spec::keys::{REMOVED, SETTINGS};

const NOTICE: &str = "# Generated from compiler/src/spec/keys. To change it, see docs/contributors/contributing.md.\n";

pub struct Input {
    pub name: &'static str,
    pub description: String,
    pub type_name: &'static str,
    pub default: String,
    attributes: &'static [Key],
}

pub fn inputs() -> Vec<Input> {
    let settings = SETTINGS.iter().map(|key| Input {
        name: key.name,
        description: key.about.to_owned(),
        type_name: key.terraform_type(),
        default: default(key),
        attributes: match key.shape {
            Shape::Object(keys) if key.terraform_type() == "object" => keys,
            _ => &[],
        },
    });
    // They stay as inputs so that bootpack, not Terraform, says what replaces them.
    let removed = REMOVED.iter().map(|(name, replacement)| Input {
        name,
        description: format!("Removed: use `{replacement}`."),
        type_name: "bool",
        default: "null".to_owned(),
        attributes: &[],
    });
    settings.chain(removed).collect()
}

pub fn variables() -> String {
    let why = "# bootpack validates these, so that the module and the command line share one set of rules.\n";
    NOTICE.to_owned() + why + &inputs().iter().map(variable).collect::<String>()
}

pub fn settings() -> String {
    let lines: Vec<_> = inputs().iter().map(|it| (it.name, format!("var.{}", it.name))).collect();
    let why =
        "# Sensitive only to keep megabytes of content, and any proxy password, out of the plan.";
    let lines = aligned("    ", &lines);
    format!("{NOTICE}locals {{\n  {why}\n  settings = sensitive(jsonencode({{\n{lines}  }}))\n}}\n")
}

fn variable(input: &Input) -> String {
    let description = ("description", string(&input.description));
    let mut rest = vec![("default", input.default.clone())];
    rest.extend((input.default != "null").then(|| ("nullable", "false".to_owned())));
    let body = if input.attributes.is_empty() {
        aligned("  ", &[vec![description, ("type", input.type_name.to_owned())], rest].concat())
    } else {
        let optional = |key: &Key| format!("optional({}, {})", key.terraform_type(), default(key));
        let attributes: Vec<_> =
            input.attributes.iter().map(|it| (it.name, optional(it))).collect();
        let object = format!("  type = object({{\n{}  }})\n", aligned("    ", &attributes));
        aligned("  ", &[description]) + &object + &aligned("  ", &rest)
    };
    format!("\nvariable \"{}\" {{\n{body}}}\n", input.name)
}

fn default(key: &Key) -> String {
    match (key.default, key.terraform_type()) {
        (Fallback::Null, _) => "null".to_owned(),
        (_, "string") => string(key.default_text()),
        (Fallback::Text(literal), _) => literal.to_owned(),
        (Fallback::Empty, "bool") => "false".to_owned(),
        (Fallback::Empty, _) => if key.is_terraform_list() { "[]" } else { "{}" }.to_owned(),
    }
}

fn string(text: &str) -> String {
    hcl_edit::expr::Expression::from(text).to_string()
}

fn aligned(indent: &str, lines: &[(&str, String)]) -> String {
    let width = lines.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    lines.iter().map(|(name, value)| format!("{indent}{name:width$} = {value}\n")).collect()
}
