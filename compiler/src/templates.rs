//! Renders the files in `templates/`.

use anyhow::{Context, Result};
use serde::Serialize;
use tera::{Kwargs, State, Tera};

use crate::text;

/// A file of `templates/`, carried in the program. Make one with [`template!`].
#[derive(Debug, Clone, Copy)]
pub struct Template {
    pub name: &'static str,
    pub source: &'static str,
}

macro_rules! template {
    ($name:literal) => {
        $crate::templates::Template {
            name: $name,
            source: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../templates/", $name)),
        }
    };
}
pub(crate) use template;

/// Values are escaped for HTML in a template named `*.html.tera`. Elsewhere the template must
/// pass users' text through a filter: `sh` makes it one shell word, and `unit_word` one
/// word of a list in a systemd unit.
pub fn render(template: Template, values: &impl Serialize) -> Result<String> {
    let mut tera = Tera::new();
    tera.autoescape_on([".html.tera"]);
    tera.register_filter("sh", |text: &str, _: Kwargs, _: &State| {
        text::shell_word(text).into_owned()
    });
    tera.register_filter("unit_word", |text: &str, _: Kwargs, _: &State| {
        let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
        format!("\"{}\"", escaped.replace('\n', r"\n").replace('\r', r"\r"))
    });
    tera.add_raw_template(template.name, template.source)
        .and_then(|()| tera.render(template.name, &tera::Context::from_serialize(values)?))
        .with_context(|| format!("cannot render {}", template.name))
}
