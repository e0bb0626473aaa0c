//! `docs/reference/errors.md` is made from the three lists of codes. To write it anew, run this test with
//! `BOOTPACK_UPDATE=1`.

use std::collections::HashSet;
use std::{env, fs};

use bootpack_bundle::errors::ErrorCode;
use bootpack_tests::tools;

const LISTS: [(&str, &[&ErrorCode]); 3] = [
    ("Problems in a spec", bootpack::spec::codes::ALL),
    ("Errors of bootpack", bootpack::codes::ALL),
    ("Errors on a VM", bootpack_runners::codes::ALL),
];

const INTRODUCTION: &str = r#"# Error codes

An error's message ends with its code in brackets, such as `[name-locked]`. A message may be reworded in any release. Its
code stays, so scripts should match on that.

| In JSON from | The code is |
|---|---|
| A `bootpack` command that fails before it has a result | `code` in `{"error": {"code": …, "message": …}}`, on standard output |
| `bootpack check` | `code` in each problem |
| `bootpack verify`; `bootpack try` without a sandbox | `error_code` |
| A VM's report, in `bootpack-vm status`, `bootpack wait` and `bootpack try` | `error_code`, beside `error` |

Bad usage exits with 2 and has no code.

<!-- Generated from the codes.rs files by: BOOTPACK_UPDATE=1 cargo test --test manual error_codes -->
"#;

#[test]
fn the_page_lists_every_code() {
    let mut page = INTRODUCTION.to_owned();
    for (title, codes) in LISTS {
        page += &format!("\n## {title}\n\n| Code | Meaning |\n|---|---|\n");
        for ErrorCode { name, meaning } in codes {
            page += &format!("| `{name}` | {} |\n", meaning.replace('|', r"\|"));
        }
    }
    let path = tools::checkout().join("docs/reference/errors.md");
    if env::var_os("BOOTPACK_UPDATE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == page;
    assert!(is_current, "run: BOOTPACK_UPDATE=1 cargo test --test manual error_codes");
}

#[test]
fn names_are_unique_and_in_kebab_case() {
    let mut seen = HashSet::new();
    for ErrorCode { name, .. } in LISTS.into_iter().flat_map(|(_, codes)| codes) {
        let is_word =
            |it: &str| !it.is_empty() && it.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9'));
        assert!(name.split('-').all(is_word), "{name} is not in kebab case");
        assert!(seen.insert(name), "{name} is in use twice");
    }
}
