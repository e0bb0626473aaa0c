//! Writes the files that repeat the declarations, and fails when one of them is stale.

mod markdown;
mod terraform;

use std::path::Path;
use std::{env, fs};

const REWRITE: &str = "BOOTPACK_UPDATE=1 cargo test -p bootpack --lib generated";

/// Takes the current text of a file, and gives the text that it should have.
type Generator = fn(&str) -> String;

#[test]
fn generated_files_match_the_declarations() {
    let files: [(_, Generator); _] = [
        ("terraform/variables.tf", |_| terraform::variables()),
        ("terraform/settings.tf", |_| terraform::settings()),
        ("terraform/README.md", markdown::module_readme),
        ("docs/reference/spec.md", markdown::spec_reference),
    ];
    for (name, generate) in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name);
        let current = fs::read_to_string(&path).unwrap();
        let wanted = generate(&current);
        if env::var_os("BOOTPACK_UPDATE").is_some() {
            fs::write(&path, wanted).unwrap();
        } else {
            assert!(current == wanted, "{name} is stale. To rewrite it, run: {REWRITE}");
        }
    }
}
