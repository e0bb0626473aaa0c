//! What a runner's file holds.

use std::borrow::Cow;
use std::fs;

use super::ansible::AnsibleCoverage;
use super::field::{Field, field};
use super::validator::Validator;
use crate::spec::keys::options::Downloads;
use crate::spec::model::{Body, RunnerKind};
use crate::spec::names::is_resource;
use crate::spec::value::Node;
use crate::spec::{codes, keys};

/// A larger script is a program or carries an archive, and is passed on unread.
const LARGEST_TEXT: u64 = 16 << 20;
const SOURCE_KEYS: [&str; 4] = ["sha256", "mirror", "unpack", "strip"];

impl Validator<'_> {
    pub(super) fn body<'a>(
        &mut self,
        runner: &'a Node,
        kind: Option<RunnerKind>,
        ansible: &mut AnsibleCoverage<'a>,
        downloads: &Downloads,
    ) -> Option<Body> {
        let mut given = ["content", "source", "secret"].into_iter().flat_map(|n| field(runner, n));
        let state = field(runner, "state").filter(|state| state.node.scalar() != Some(""));
        if let Some(state) = state
            && self.choice(state, keys::RUNNER_STATES)? == "absent"
        {
            return self.absent(runner, state, kind, given.next());
        }
        let hint = "give exactly one of `content` and `source`, or for a data runner `secret`";
        let Some(field) = given.next() else {
            self.report
                .error(codes::MISSING_KEY, runner.span, "there is neither `content` nor `source`")
                .hint(hint);
            return None;
        };
        if let Some(second) = given.next() {
            return self.reject(
                codes::CONFLICTING_KEYS,
                second,
                &format!("cannot be combined with `{}`", field.name),
                hint,
            );
        }
        if field.name != "source" {
            self.has_no_effect(runner, &SOURCE_KEYS, "it is for a `source`");
        }
        let body = match field.name {
            "content" => Body::Inline(self.content(field)?.into()),
            "source" => self.source(runner, field, kind)?,
            _ => Body::Secret(self.secret_version(field)?),
        };
        let Some(kind) = kind.filter(|kind| *kind != RunnerKind::Data) else { return Some(body) };
        let bytes = match &body {
            Body::Inline(bytes) => bytes.clone(),
            Body::File(path) if path.metadata().is_ok_and(|file| file.len() <= LARGEST_TEXT) => {
                fs::read(path).unwrap_or_default()
            }
            Body::File(_) | Body::Remote(_) | Body::Archive { .. } | Body::Absent => {
                self.ansible_use(runner, "", ansible);
                return Some(body);
            }
            Body::Folder(_) => {
                return self.reject(
                    codes::CONFLICTING_KEYS,
                    field,
                    "is a folder",
                    "only a data runner can carry a folder",
                );
            }
            Body::Secret(_) => {
                return self.reject(
                    codes::CONFLICTING_KEYS,
                    field,
                    "is only for data runners",
                    "a script takes `secrets`",
                );
            }
        };
        let script = self.script_bytes(field, &bytes);
        let text = script.as_deref().map(String::from_utf8_lossy);
        match (kind, &text) {
            (RunnerKind::Shell, Some(text)) => self.shell_script(field, text, downloads),
            (RunnerKind::Shell, None) => self.binary_script(field, &bytes),
            (_, Some(Cow::Borrowed(text))) => self.playbook(field, text),
            _ => {
                return self.reject(
                    codes::BAD_PLAYBOOK,
                    field,
                    "is not YAML, nor any text",
                    "save it as UTF-8",
                );
            }
        }
        self.ansible_use(runner, &text.unwrap_or_default(), ansible);
        Some(script.filter(|script| *script != bytes).map_or(body, Body::Inline))
    }

    fn absent(
        &mut self,
        runner: &Node,
        state: Field,
        kind: Option<RunnerKind>,
        content: Option<Field>,
    ) -> Option<Body> {
        let is_bare = |name: &str| !name.contains('/');
        let (problem, hint) = if kind.is_some_and(|kind| kind != RunnerKind::Data) {
            ("can be `absent` only in a data runner".to_owned(), "write `type: data`")
        } else if let Some(content) = content {
            (format!("cannot be `absent` with `{}`", content.name), "keep one of the two")
        } else if runner.get("destination").and_then(Node::scalar).is_some_and(is_bare) {
            (
                "cannot be `absent` for a temporary file".to_owned(),
                "write an absolute `destination`",
            )
        } else {
            let unused = [&SOURCE_KEYS[..], &["mode", "owner", "group"]].concat();
            self.has_no_effect(runner, &unused, "the file is removed, not written");
            return Some(Body::Absent);
        };
        self.reject(codes::CONFLICTING_KEYS, state, &problem, hint)
    }

    pub(super) fn secret_version(&mut self, field: Field) -> Option<String> {
        let complete = |name: &str| {
            let versions = [name.to_owned(), format!("{name}/versions/latest")];
            versions.into_iter().find(|name| {
                is_resource(name, &["projects", "secrets", "versions"])
                    || is_resource(name, &["projects", "locations", "secrets", "versions"])
            })
        };
        let text = self.text(field)?;
        complete(text).or_else(|| {
            // It may be the secret itself, written here by mistake.
            if !text.is_empty() && !text.starts_with("projects/") {
                self.report.hide(text);
            }
            let hint = "write projects/PROJECT/secrets/NAME/versions/VERSION";
            self.reject(codes::INVALID_VALUE, field, "does not name a Secret Manager version", hint)
        })
    }
}
