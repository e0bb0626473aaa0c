//! Reads how each task went, in the same words for real Ansible and for a compiled playbook.
//!
//! A result is `line 12: changed`, or `ok`, `failed` or `ignored`. A skipped task has none.

pub mod guest;

use std::path::PathBuf;

use serde_json::Value;

use crate::tools;

/// A release of Ansible that `tests/setup/tools.sh` installs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Release {
    /// Ansible 8 with ansible-core 2.15, which most nodes get.
    Usual,
    /// The newest that a node can get.
    Newest,
}

impl Release {
    pub const ALL: [Self; 2] = [Self::Usual, Self::Newest];

    /// It has the release's programs in `bin`. `None` if it is missing, and then the test should return.
    #[track_caller]
    pub fn folder(self) -> Option<PathBuf> {
        tools::cached(match self {
            Self::Usual => "ansible-usual",
            Self::Newest => "ansible-newest",
        })
    }
}

/// A script that makes the machine's Ansible record its results.
pub fn recording_setup() -> String {
    format!(
        "mkdir -p /etc/ansible/callbacks
cat >/etc/ansible/callbacks/record.py <<'END'
{}END
cat >/etc/ansible/ansible.cfg <<'END'
[defaults]
callback_plugins = /etc/ansible/callbacks
interpreter_python = /usr/bin/python3
pipelining = true
END",
        include_str!("record.py")
    )
}

/// A script that prints the results since its last use.
pub const TAKE_RESULTS: &str =
    "touch /run/ansible-results; cat /run/ansible-results; rm /run/ansible-results";

/// The results in what `bootpack-vm status --json` prints.
pub fn compiled_results(status: &Value) -> Vec<String> {
    let run = status["runs"].as_array().and_then(|runs| runs.last()).expect("nothing has run");
    let result = |step: &Value| {
        let detail = step["detail"].as_str().filter(|detail| detail.starts_with("line "))?;
        let (line, rest) = detail.split_once(": ").unwrap_or((detail, ""));
        let word = match step["outcome"].as_str()? {
            "succeeded" => "changed",
            "unchanged" => "ok",
            "skipped" if rest.starts_with("its failure is ignored") => "ignored",
            "skipped" => return None,
            other => other,
        };
        Some(format!("{line}: {word}"))
    };
    run["steps"].as_array().into_iter().flatten().filter_map(result).collect()
}
