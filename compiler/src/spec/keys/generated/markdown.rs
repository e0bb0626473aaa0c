//! The reference tables. In a page, each stands between two marker comments.

use super::terraform;
use crate::spec::keys::key::{Fallback, Key, Shape};
use crate::spec::keys::{bundle, options, runner};

const END: &str = "<!-- end of generated table -->";

pub fn spec_reference(page: &str) -> String {
    let options: Vec<_> = options::OPTIONS.iter().map(|option| option.key).collect();
    let tables = [
        ("publishing", "Setting", bundle::PUBLISHING),
        ("requirements", "Setting", bundle::REQUIREMENTS),
        ("options", "Setting", &options),
        ("runners", "Setting", runner::SETTINGS),
        ("runner keys", "Key", runner::RUNNER),
    ];
    tables.into_iter().fold(page.to_owned(), |page, (name, heading, keys)| {
        let table = format!("| {heading} | Default | Meaning |\n|---|---|---|\n{}", rows("", keys));
        with_table(&page, name, &table)
    })
}

pub fn module_readme(page: &str) -> String {
    let rows = terraform::inputs().into_iter().map(|it| {
        format!("| `{}` | `{}` | `{}` | {} |\n", it.name, it.type_name, it.default, it.description)
    });
    let heading = "| Input | Type | Default | Meaning |\n|---|---|---|---|\n";
    with_table(page, "inputs", &(heading.to_owned() + &rows.collect::<String>()))
}

fn rows(prefix: &str, keys: &[Key]) -> String {
    let row = |key: &Key| {
        let default = match (key.default, key.shape) {
            (Fallback::Text(text), _) => format!("`{text}`"),
            (Fallback::Empty, Shape::Flag) => "`false`".to_owned(),
            _ => String::new(),
        };
        let meaning = format!("{} {}", key.about, key.details).replace('|', r"\|");
        let parts = match key.shape {
            Shape::Object(parts) => rows(&format!("{}.", key.name), parts),
            _ => String::new(),
        };
        format!("| `{prefix}{}` | {default} | {} |\n{parts}", key.name, meaning.trim_end())
    };
    keys.iter().map(row).collect()
}

fn with_table(page: &str, name: &str, table: &str) -> String {
    let start = format!("<!-- generated from compiler/src/spec/keys: {name} -->");
    let (before, rest) = page.split_once(&start).unwrap_or_else(|| panic!("no line {start}"));
    let (_, after) = rest.split_once(END).unwrap_or_else(|| panic!("no line {END}"));
    format!("{before}{start}\n\n{table}\n{END}{after}")
}
