//! What changed between two bundles.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::recording::Recording;
use bootpack_bundle::{Blob, BundleKey, Content, Digest, Step};
use regex::Regex;
use serde::Serialize;
use serde_json::Value;
use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices};

use super::packed::ListedStep;
use super::recorded::changes::{self, RecordingChange};
use super::subject::{Subject, Variant};
use super::{Bundle, NO_SIGNER_CHECKED, as_text, describe, step_kinds};
use crate::console::warning;
use crate::lower::sources::Cache;
use crate::spec::{Leaf, Owner, STORE_SETTINGS, Spec};
use crate::text::{printable, printable_lines};

/// When more files of a packed tree differ, each is shown by its digest.
const MOST_FILES_AS_TEXT: usize = 200;
const LARGEST_RECORDED_TEXT: u64 = 256 << 10;

#[derive(Serialize)]
pub struct Diff {
    /// That of the new side.
    pub(super) bundle: BundleKey,
    /// `None` for a spec.
    from: Option<Digest>,
    to: Option<Digest>,
    /// In every role. Beside a spec, the signer and the build of bootpack do not count.
    pub identical: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) placeholders: Vec<String>,
    /// Always false: only `verify --key` checks who signed.
    signer_checked: bool,
    /// A unified diff of all but the steps: signer, executables, proxy and so on.
    pub(super) settings: String,
    pub(super) steps: Vec<StepDiff>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) recordings: Vec<RecordingChange>,
    /// For each other role of two specs, and for the boots of an image: what else changes there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    roles: Vec<Diff>,
}

#[derive(Serialize)]
pub(super) struct StepDiff {
    id: String,
    /// Of a task, in its playbook.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    change: Change,
    /// Whether it changed places with other steps; additions and removals move nothing.
    moved: bool,
    /// Counted from 1.
    from_position: Option<usize>,
    to_position: Option<usize>,
    /// Unified diffs: of the step's definition, then of each of its files.
    pub(super) diff: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Added,
    Removed,
    Changed,
    Moved,
}

/// One step, and the bundle that holds its blobs. None where the bundle lacks the step.
type Side<'a> = Option<(&'a Bundle<'a>, &'a Step)>;

pub fn diff(from: &Subject, to: &Subject) -> Result<Diff> {
    match (from.is_module(), to.is_module()) {
        (true, false) => of_bundles(&for_the_role_of(to, from)?.open()?, &to.open()?),
        (false, true) => of_bundles(&from.open()?, &for_the_role_of(from, to)?.open()?),
        _ => of_every_role(from, to),
    }
}

/// A published bundle has one role. The spec is compiled for that, unless another was chosen.
fn for_the_role_of(published: &Subject, unpublished: &Subject) -> Result<Subject> {
    let own = unpublished.open()?;
    let own = own.manifest();
    let role = own.bundle.role.clone().or(published.open()?.manifest().bundle.role.clone());
    let chosen = Variant { role, stage: own.stage };
    let others = unpublished.other_variants().into_iter().filter(|other| other.role != chosen.role);
    let others: Vec<_> = others.filter_map(|other| other.role).collect();
    if !others.is_empty() {
        let others = others.join(", ");
        warning!(
            "a published bundle has one role, so these were not compared: {}",
            printable(&others)
        );
    }
    unpublished.variant(&chosen)
}

fn of_every_role(from: &Subject, to: &Subject) -> Result<Diff> {
    let mut diff = of_bundles(&from.open()?, &to.open()?)?;
    let changes = match from.spec().zip(to.spec()) {
        // A deployment spells out every default, so its other settings differ from any spec's.
        _ if from.deployed().or(to.deployed()).is_some() => {
            unified("spec", &viewers(from), &viewers(to))
        }
        Some((from, to)) => unified("spec", &beside_manifest(from), &beside_manifest(to)),
        None => String::new(),
    };
    diff.identical &= changes.is_empty();
    diff.settings += &to
        .open()?
        .without_passwords(&from.open()?.without_passwords(&without_credentials(&changes)));
    let mut variants = to.other_variants();
    for variant in from.other_variants() {
        if !variants.contains(&variant) {
            variants.push(variant);
        }
    }
    let shown: HashSet<_> = diff.steps.iter().map(StepDiff::without_positions).collect();
    let mut roles = Vec::new();
    for variant in &variants {
        let mut role = of_bundles(&from.variant(variant)?.open()?, &to.variant(variant)?.open()?)?;
        role.steps.retain(|step| !shown.contains(&step.without_positions()));
        role.recordings.retain(|recording| !diff.recordings.contains(recording));
        role.settings.clear();
        role.placeholders.clear();
        roles.extend((!role.steps.is_empty() || !role.recordings.is_empty()).then_some(role));
    }
    diff.identical &= roles.is_empty();
    diff.roles = roles;
    Ok(diff)
}

fn of_bundles(from: &Bundle, to: &Bundle) -> Result<Diff> {
    let positions = |bundle: &Bundle| -> HashMap<String, usize> {
        bundle.manifest().steps.iter().map(|step| step.id.clone()).zip(0..).collect()
    };
    let (old_at, new_at) = (positions(from), positions(to));
    let (old_steps, new_steps) = (&from.manifest().steps, &to.manifest().steps);
    let moved = moved(old_steps, new_steps);
    let redact = |text: String| to.without_passwords(&from.without_passwords(&text));

    let mut steps = Vec::new();
    let removed = old_steps.iter().filter(|step| !new_at.contains_key(&step.id));
    for Step { id, action, .. } in removed.chain(new_steps) {
        let (old, new) = (old_at.get(id), new_at.get(id));
        let diff =
            step_diff(old.map(|&at| (from, &old_steps[at])), new.map(|&at| (to, &new_steps[at])))?;
        let moved = moved.contains(id.as_str());
        let change = match (old, new) {
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            _ if !diff.is_empty() => Change::Changed,
            _ if moved => Change::Moved,
            _ => continue,
        };
        let (from_position, to_position) = (old.map(|at| at + 1), new.map(|at| at + 1));
        steps.push(StepDiff {
            id: id.clone(),
            line: action.task().map(|task| task.line),
            change,
            moved,
            from_position,
            to_position,
            diff: redact(diff),
        });
    }
    let digest = |bundle: &Bundle| bundle.spec.is_none().then(|| bundle.digest());
    let are_published = digest(from).and(digest(to)).is_some();
    let settings =
        unified("settings", &settings(from, are_published)?, &settings(to, are_published)?);
    let recordings = recording_changes(from, to)?;
    let placeholders = BTreeSet::from_iter([from, to].into_iter().flat_map(Bundle::placeholders));
    Ok(Diff {
        bundle: to.manifest().bundle.clone(),
        from: digest(from),
        to: digest(to),
        identical: match are_published {
            true => from.digest() == to.digest(),
            false => settings.is_empty() && steps.is_empty() && recordings.is_empty(),
        },
        placeholders: placeholders.into_iter().collect(),
        signer_checked: false,
        settings: redact(settings),
        steps,
        recordings,
        roles: Vec::new(),
    })
}

fn recordings<'a>(bundle: &'a Bundle) -> &'a [Recording] {
    bundle.manifest().script_downloads.as_ref().map_or(&[], |downloads| &downloads.recordings)
}

fn recording_changes(from: &Bundle, to: &Bundle) -> Result<Vec<RecordingChange>> {
    let mut changes = changes::between(recordings(from), recordings(to));
    let replies = changes.iter_mut().flat_map(|change| &mut change.replies);
    for reply in replies.filter(|reply| reply.bodies().is_some()).take(MOST_FILES_AS_TEXT) {
        let Some([Some(old), Some(new)]) = reply.bodies() else { continue };
        if let (Some(old), Some(new)) = (recorded_text(from, old)?, recorded_text(to, new)?) {
            let diff =
                unified(reply.url.split_once("://").map_or("", |(_, rest)| rest), &old, &new);
            reply.diff = to.without_passwords(&from.without_passwords(&diff));
        }
    }
    Ok(changes)
}

/// A spec's bodies are not fetched for a review, so only those in the cache can be shown.
fn recorded_text(bundle: &Bundle, body: &Blob) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    if body.size > LARGEST_RECORDED_TEXT {
        return Ok(None);
    } else if bundle.spec.is_none() {
        bundle.copy_blob(body, &mut bytes)?;
    } else if let Some(cached) =
        Cache::open()?.get(&body.sha256).filter(|cached| cached.blob == *body)
    {
        cached.read_checked(|piece| bytes.write_all(piece))?;
    } else {
        return Ok(None);
    }
    Ok(as_text(&bytes).map(str::to_owned))
}

fn viewers(subject: &Subject) -> String {
    let written = subject.spec().into_iter().flat_map(|spec| &spec.review.settings);
    let written = written.filter(|leaf| leaf.name == "bucket_viewers").map(|leaf| &*leaf.value);
    let viewers = subject.deployed().map_or_else(|| written.collect(), |module| module.viewers());
    let lines =
        viewers.into_iter().map(|viewer| format!("bucket_viewers = {}\n", Value::from(viewer)));
    BTreeSet::from_iter(lines).into_iter().collect()
}

/// What a spec says that its manifest does not show, a line for each value.
fn beside_manifest(spec: &Spec) -> String {
    let line = |prefix: &str, leaf: &Leaf| {
        format!(
            "{} = {}\n",
            printable(&format!("{prefix}{}", leaf.name)),
            Value::from(&*leaf.value)
        )
    };
    let is_outside = |leaf: &&Leaf| {
        let setting = leaf.name.split('.').next().unwrap_or_default();
        setting == "accepted_findings" || STORE_SETTINGS.contains(&setting)
    };
    let mut lines: Vec<_> =
        spec.review.settings.iter().filter(is_outside).map(|leaf| line("", leaf)).collect();
    lines.sort();
    for placeholder in &spec.review.placeholders {
        let prefix = match &placeholder.owner {
            Owner::Setting(_) => String::new(),
            Owner::Runner(destination) => format!("{}{destination}: ", Step::RUNNER_PREFIX),
        };
        lines.extend(placeholder.left_out.iter().map(|leaf| line(&prefix, leaf)));
    }
    lines.concat()
}

/// For the diff of [`beside_manifest`]. A line whose only change is hidden is still shown.
fn without_credentials(lines: &str) -> String {
    static USER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(://|http_proxy = "(?:\w+://)?)[^\s/]*@"#).expect("a fixed pattern")
    });
    static QUERY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m)(://[^\s?]*\?).*"$"#).expect("a fixed pattern"));
    QUERY.replace_all(&USER.replace_all(lines, "$1***@"), "$1***\"").into_owned()
}

/// The fewest steps whose moving explains the new order.
fn moved<'a>(old: &'a [Step], new: &'a [Step]) -> HashSet<&'a str> {
    let shared = |steps: &'a [Step], others: &'a [Step]| -> Vec<&'a str> {
        let others: HashSet<_> = others.iter().map(|step| &step.id).collect();
        steps.iter().filter(|step| others.contains(&step.id)).map(|step| step.id.as_str()).collect()
    };
    let (old, new) = (shared(old, new), shared(new, old));
    let edits = capture_diff_slices(Algorithm::Myers, &old, &new);
    let edits = edits.iter().filter(|edit| edit.tag() != DiffTag::Equal);
    edits.flat_map(|edit| new[edit.new_range()].iter().copied()).collect()
}

fn settings(bundle: &Bundle, with_build: bool) -> Result<String> {
    let manifest = bootpack_bundle::Manifest { steps: Vec::new(), ..bundle.manifest().clone() };
    let mut value = serde_json::to_value(manifest)?;
    if let Some(listed) = value.pointer_mut("/script_downloads/recordings") {
        *listed = recordings(bundle).iter().map(|recording| recording.image.to_string()).collect();
    }
    let is_of_build =
        |name: &str| ["format", "signer", "built_with", "executables"].contains(&name);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| name != "steps" && (with_build || !is_of_build(name)));
    }
    Ok(flattened(&value))
}

fn step_diff(old: Side, new: Side) -> Result<String> {
    if old.map(|(_, step)| step) == new.map(|(_, step)| step) {
        return Ok(String::new());
    }
    let [old, new] = [old, new]
        .map(|side| side.map(|(bundle, step)| anyhow::Ok((bundle, bundle.listed(step)?))));
    let mut old = old.transpose()?;
    let mut new = new.transpose()?;
    if let (Some((_, old)), Some((_, new))) = (&mut old, &mut new) {
        old.drop_shared_entries(new);
    }
    let mut diff = unified("step", &definition(&old)?, &definition(&new)?);

    let (old_files, new_files) = (files(&old), files(&new));
    let measure = |file: Option<&(&Bundle, &Content)>| file.map(|(_, content)| content.measure());
    let paths = old_files.keys().chain(new_files.keys());
    let differing: BTreeSet<_> = paths
        .filter(|path| measure(old_files.get(*path)) != measure(new_files.get(*path)))
        .collect();
    let is_packed = old.iter().chain(&new).any(|(_, listed)| listed.is_packed);
    let shows_text = !is_packed || differing.len() <= MOST_FILES_AS_TEXT;
    for path in differing {
        let [before, after] =
            [&old_files, &new_files].map(|it| comparable(it.get(path), shows_text));
        diff += &unified(path, &before?, &after?);
    }
    Ok(diff)
}

fn definition(side: &Option<(&Bundle, ListedStep)>) -> Result<String> {
    let Some((_, listed)) = side else { return Ok(String::new()) };
    let mut lines = flattened(&serde_json::to_value(&listed.step)?);
    for unpacked in listed.actions().skip(1) {
        lines += &flattened(&serde_json::to_value(unpacked)?);
    }
    Ok(lines)
}

fn files<'a>(
    side: &'a Option<(&Bundle, ListedStep)>,
) -> BTreeMap<String, (&'a Bundle<'a>, &'a Content)> {
    let Some((bundle, listed)) = side else { return BTreeMap::new() };
    listed.contents().into_iter().map(|(path, content)| (path, (*bundle, content))).collect()
}

/// A file's text, or a line that stands for it.
fn comparable(file: Option<&(&Bundle, &Content)>, shows_text: bool) -> Result<String> {
    let Some(&(bundle, content)) = file else { return Ok(String::new()) };
    if shows_text && let Some(text) = bundle.bytes(content)?.as_deref().and_then(as_text) {
        return Ok(text.to_owned());
    }
    let digest = content.measure().map(|(digest, _)| format!(", SHA-256 {digest}"));
    Ok(format!("(not shown: {}{})\n", step_kinds::content(content), digest.unwrap_or_default()))
}

/// One `path = value` line for every field, so that no kind of step can change unseen. Files'
/// content is left out, since it is compared as text.
fn flattened(value: &Value) -> String {
    fn walk(path: &str, value: &Value, lines: &mut String) {
        let dot = if path.is_empty() { "" } else { "." };
        match value {
            Value::Object(fields)
                if path.ends_with(".content") && !fields.contains_key("secret") => {}
            // A line that is added to a playbook does not change the tasks below it.
            Value::Number(_) if path.ends_with(".task.line") => {}
            Value::Object(fields) if !fields.is_empty() => {
                fields
                    .iter()
                    .for_each(|(key, value)| walk(&format!("{path}{dot}{key}"), value, lines));
            }
            Value::Array(items) if items.iter().all(Value::is_object) && !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    let name = item.get("path").map_or(index.to_string(), Value::to_string);
                    walk(&format!("{path}[{name}]"), item, lines);
                }
            }
            Value::Null
            | Value::Bool(_)
            | Value::Number(_)
            | Value::String(_)
            | Value::Array(_)
            | Value::Object(_) => *lines += &format!("{} = {value}\n", printable(path)),
        }
    }
    let mut lines = String::new();
    walk("", value, &mut lines);
    lines
}

fn unified(name: &str, old: &str, new: &str) -> String {
    let name = printable(name);
    let name = name.trim_start_matches('/');
    // Past the deadline the diff is still right, only longer.
    let diff = TextDiff::configure().timeout(Duration::from_secs(5)).diff_lines(old, new);
    diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string()
}

impl Diff {
    /// This one and those of its roles. It is left out if only they have changes.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> {
        let is_shown = self.roles.is_empty()
            || !self.steps.is_empty()
            || !self.settings.is_empty()
            || !self.recordings.is_empty();
        is_shown.then_some(self).into_iter().chain(&self.roles)
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.parts().map(Self::own_text)).join("\n")
    }

    fn own_text(&self) -> String {
        let side =
            |digest: Option<Digest>| digest.map_or("the spec".into(), |it| format!("bundle {it}"));
        let mut text = match (self.from, self.to, self.identical) {
            (Some(from), Some(_), true) => return format!("Both are the bundle {from}.\n"),
            (Some(from), Some(to), _) => {
                format!("From bundle {from}\nto bundle   {to}\n{NO_SIGNER_CHECKED}")
            }
            (.., true) => format!("{} does not change.\n", self.bundle),
            (None, None, _) => format!("{} changes.\n", self.bundle),
            (from, to, _) => {
                format!("{} changes from {} to {}.\n", self.bundle, side(from), side(to))
            }
        };
        text += &describe::placeholders(&self.placeholders);
        if !self.settings.is_empty() {
            text += &format!("\nSettings changed\n{}", printable_lines(&self.settings));
        }
        for step in &self.steps {
            text += &format!("\n{}\n{}", step.heading(), printable_lines(&step.diff));
        }
        for recording in &self.recordings {
            text += &format!("\n{}\n{}", recording.heading(), printable_lines(&recording.text()));
        }
        text
    }
}

impl StepDiff {
    /// A role's own steps shift the others.
    fn without_positions(&self) -> (&str, bool, &str) {
        (&self.id, self.moved, &self.diff)
    }

    pub(super) fn heading(&self) -> String {
        let change = match self.change {
            Change::Added => "Added",
            Change::Removed => "Removed",
            Change::Changed if self.moved => "Changed and moved",
            Change::Changed => "Changed",
            Change::Moved => "Moved",
        };
        let place = match (self.from_position, self.to_position) {
            (Some(from), Some(to)) if self.moved => format!("from step {from} to step {to}"),
            (from, to) => format!("step {}", to.or(from).unwrap_or_default()),
        };
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        format!("{change}: {} ({place}{line})", printable(&self.id))
    }
}
