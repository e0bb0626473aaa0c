//! Finds the calls of the startup-script module in one of the Toolkit's other modules, and edits them.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use hcl_edit::Span;
use hcl_edit::structure::{Block, Body};
use regex::Regex;
use serde::Serialize;

use super::module_files::BUILT_IN_SOURCE;
use crate::spec::YamlFile;

const ID_VARIABLE: &str = "bootpack_module_id";
const MARK: &str = "# Added by bootpack migrate.";
/// Appended to the first file that has a call.
const DECLARATIONS: &str = r#"
# Added by bootpack migrate, so that each use of this module has a bundle name of its own.
variable "bootpack_module_id" {
  description = "Name of the startup script's bundle. Unset, it is this module's name with a random ending."
  type        = string
  default     = null
}

resource "terraform_data" "bootpack_name" {}
"#;

#[derive(Serialize)]
pub struct Caller {
    /// Its folder in the Toolkit.
    pub module: PathBuf,
    /// Whether `gcluster` gives its bundle the module's id as a name.
    pub named_by_id: bool,
    /// The buckets that hold its bundles, and that `terraform destroy` now removes with their objects.
    pub force_destroyed: Vec<String>,
}

struct TerraformFile {
    path: PathBuf,
    text: String,
    body: Body,
    /// Lines to add, by where they go.
    additions: BTreeMap<usize, String>,
}

/// `module` is a folder below `top`. Returns `None` if it does not call the startup-script module.
pub fn convert(top: &Path, module: &Path) -> Result<Option<Caller>> {
    let folder = top.join(module);
    if !may_call(&folder)? {
        return Ok(None);
    }
    let mut files = Vec::new();
    for (path, text, body) in terraform_files(&folder)? {
        files.push(TerraformFile { path, text, body, additions: BTreeMap::new() });
    }
    let mut calls = Vec::new();
    for (at, file) in files.iter().enumerate() {
        for block in file.body.get_blocks("module") {
            if is_call(block, module)? {
                calls.push((
                    at,
                    block.clone(),
                    file.source_of(block, "gcs_bucket_path").to_owned(),
                ));
            }
        }
    }
    let Some(&(first, ..)) = calls.first() else { return Ok(None) };
    let mut force_destroyed = Vec::new();
    for (at, call, bucket_path) in &calls {
        let name = bundle_name(module, call, calls.len() > 1);
        files[*at].add_to(call, &format!("bundle_name = {name}"))?;
        for bucket in buckets_in(bucket_path, &files) {
            if !force_destroyed.contains(&bucket) && force_destroy(&bucket, &mut files)? {
                force_destroyed.push(bucket);
            }
        }
    }
    let end = files[first].text.len();
    files[first].additions.insert(end, DECLARATIONS.to_owned());
    files.iter().filter(|file| !file.additions.is_empty()).try_for_each(TerraformFile::save)?;
    let named_by_id = inject_module_id(&folder.join("metadata.yaml"))?;
    Ok(Some(Caller { module: module.to_owned(), named_by_id, force_destroyed }))
}

/// Each with its text.
pub fn terraform_files(folder: &Path) -> Result<Vec<(PathBuf, String, Body)>> {
    let parse = |path: PathBuf| {
        let text = fs::read_to_string(&path)?;
        let name = path.file_name().unwrap_or_default().display();
        let body = text.parse().with_context(|| format!("{name} cannot be parsed"))?;
        Ok((path, text, body))
    };
    files_ending_with(folder, ".tf")?.into_iter().map(parse).collect()
}

fn files_ending_with(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let mut paths = folder.read_dir()?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.is_file() && path.to_string_lossy().ends_with(ending));
    paths.sort();
    Ok(paths)
}

/// A search of the text, so that a module which only the parser cannot read stops nothing.
fn may_call(folder: &Path) -> Result<bool> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(\$\{path\.module\})?([^"\s]*/startup-script)(/[^"?\s]+)?/?["?]"#)
            .expect("a fixed pattern")
    });
    let mut is_mentioned = false;
    for path in [files_ending_with(folder, ".tf")?, files_ending_with(folder, ".tf.json")?].concat()
    {
        let (text, name) = (fs::read(&path)?, path.file_name().unwrap_or_default().display());
        for found in PATH.captures_iter(&String::from_utf8_lossy(&text)) {
            let is_its_file = found.get(3).is_some() && found[2].contains("../");
            ensure!(!is_its_file, "{name} uses a file of the Toolkit's startup-script module");
            ensure!(path.extension() == Some("tf".as_ref()), "{name} calls it from JSON");
            is_mentioned = true;
        }
    }
    Ok(is_mentioned)
}

fn is_call(block: &Block, module: &Path) -> Result<bool> {
    let source = block.body.get_attribute("source").and_then(|it| it.value.as_str());
    let source = source.unwrap_or_default();
    ensure!(
        !source.contains(&format!("//{BUILT_IN_SOURCE}")),
        "it calls the startup-script module by a URL, as old versions of the Toolkit do"
    );
    let mut called = module.to_owned();
    for part in Path::new(source).components() {
        match part {
            Component::ParentDir => _ = called.pop(),
            part => called.push(part),
        }
    }
    Ok(source.starts_with('.') && called == Path::new(BUILT_IN_SOURCE))
}

/// An expression. No module's id has a dot, so an ending cannot make it another module's name.
fn bundle_name(module: &Path, call: &Block, has_siblings: bool) -> String {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let kind = plain(&module.file_name().unwrap_or_default().to_string_lossy());
    let random = format!(r#""{kind}-${{substr(terraform_data.bootpack_name.id, 0, 8)}}""#);
    let own = format!("coalesce(var.{ID_VARIABLE}, {random})");
    let label = call.labels.first().filter(|_| has_siblings);
    let endings = [
        label.map(|label| format!(r#""{}""#, plain(label.as_str()))),
        call.body.has_attribute("count").then(|| "count.index".to_owned()),
        call.body.has_attribute("for_each").then(|| "each.key".to_owned()),
    ];
    match endings.into_iter().flatten().collect::<Vec<_>>() {
        endings if endings.is_empty() => own,
        endings => format!(r#"join(".", [{own}, {}])"#, endings.join(", ")),
    }
}

/// The names of the module's buckets that an expression refers to, also through locals.
fn buckets_in(expression: &str, files: &[TerraformFile]) -> Vec<String> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[^.\w])(local|google_storage_bucket)\.([\w-]+)").expect("a fixed pattern")
    });
    let (mut unread, mut seen, mut buckets) = (vec![expression], HashSet::new(), Vec::new());
    while let Some(expression) = unread.pop() {
        for (_, [kind, name]) in REFERENCE.captures_iter(expression).map(|it| it.extract()) {
            if kind != "local" {
                buckets.push(name.to_owned());
            } else if seen.insert(name) {
                for file in files {
                    unread
                        .extend(file.body.get_blocks("locals").map(|it| file.source_of(it, name)));
                }
            }
        }
    }
    buckets
}

/// Returns false where the bucket has a `force_destroy` of its own, which is its author's decision.
fn force_destroy(bucket: &str, files: &mut [TerraformFile]) -> Result<bool> {
    for file in files {
        let is_it = |block: &&Block| block.has_labels(&["google_storage_bucket", bucket]);
        let found = file.body.get_blocks("resource").find(is_it).cloned();
        if let Some(block) = found.filter(|block| !block.body.has_attribute("force_destroy")) {
            return file.add_to(&block, "force_destroy = true").map(|()| true);
        }
    }
    Ok(false)
}

/// `gcluster` fills only one input of a module with its id, and the module may have one already.
fn inject_module_id(metadata: &Path) -> Result<bool> {
    const POINTER: &str = "/ghpc/inject_module_id";
    let file = fs::read(metadata).ok().and_then(|bytes| YamlFile::new(&bytes));
    let Some(mut file) = file.filter(|file| !file.has(POINTER)) else { return Ok(false) };
    let is_set = file.set(POINTER, &ID_VARIABLE.into(), &[]);
    fs::write(metadata, file.bytes())?;
    Ok(is_set)
}

impl TerraformFile {
    /// The text of an attribute's value. Empty where the block has no such attribute.
    fn source_of(&self, block: &Block, attribute: &str) -> &str {
        let span = block.body.get_attribute(attribute).and_then(|it| it.value.span());
        span.and_then(|span| self.text.get(span)).unwrap_or_default()
    }

    /// Makes `line` the last one of the block.
    fn add_to(&mut self, block: &Block, line: &str) -> Result<()> {
        let closing_brace = block.span().context("a block has no place in its file")?.end - 1;
        self.additions.insert(closing_brace, format!("\n  {line} {MARK}\n"));
        Ok(())
    }

    fn save(&self) -> Result<()> {
        let mut text = self.text.clone();
        self.additions.iter().rev().for_each(|(at, added)| text.insert_str(*at, added));
        let name = self.path.file_name().unwrap_or_default().display();
        text.parse::<Body>().with_context(|| format!("{name} cannot take a new argument"))?;
        Ok(fs::write(&self.path, text)?)
    }
}
