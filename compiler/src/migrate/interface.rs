//! Compares the inputs and outputs of the Toolkit's startup-script module with those of ours.

use std::collections::BTreeSet;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::Body;

use super::module_files::FILES;

/// What `theirs` declares and our module does not, such as "the input docker.rootless".
pub fn lacking(theirs: &[Body]) -> Vec<String> {
    let ours = FILES.iter().filter(|(name, _)| name.ends_with(".tf"));
    let ours: Vec<Body> = ours.map(|(_, text)| text.parse().expect("a test parses them")).collect();
    declared(theirs).difference(&declared(&ours)).cloned().collect()
}

fn declared(files: &[Body]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for block in files.iter().flat_map(Body::blocks) {
        match (block.ident.as_str(), block.labels.first().map(|label| label.as_str())) {
            ("output", Some(name)) => _ = names.insert(format!("the output {name}")),
            ("variable", Some(name)) => {
                let name = format!("the input {name}");
                // Terraform silently drops an attribute that an object's type does not have.
                let attributes = block.body.get_attribute("type").map(|it| attributes(&it.value));
                names.extend(attributes.into_iter().flatten().map(|it| format!("{name}.{it}")));
                names.insert(name);
            }
            _ => {}
        }
    }
    names
}

/// The names in each `object({…})` of a type.
fn attributes(of_type: &Expression) -> Vec<String> {
    match of_type {
        Expression::FuncCall(call) => call.args.iter().take(1).flat_map(attributes).collect(),
        Expression::Object(object) => (object.iter())
            .flat_map(|(key, value)| {
                let name = match key {
                    ObjectKey::Ident(name) => name.as_str().to_owned(),
                    ObjectKey::Expression(name) => name.as_str().unwrap_or_default().to_owned(),
                };
                let inner = attributes(value.expr()).into_iter().map(|it| format!("{name}.{it}"));
                inner.chain([name.clone()]).collect::<Vec<_>>()
            })
            .collect(),
        _ => Vec::new(),
    }
}
