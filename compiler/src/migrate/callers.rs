//! Edits a copy of one of the Toolkit's modules, so that it calls bootpack's module.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use hcl_edit::Span;
use hcl_edit::structure::{Block, Body};
use regex::Regex;

use super::folder::{File, Files};
use crate::spec::{BUILT_IN_SOURCE, YamlFile};

const ID_VARIABLE: &str = "bootpack_module_id";
const MARK: &str = "# Added by bootpack migrate.";

/// The settings that a caller takes and hands on. `gcluster` fills them from variables of these names.
const PASSED_ON: [&str; 6] = [
    "signing_key",
    "compile_playbooks",
    "pins_file",
    "script_downloads",
    "live_hosts",
    "record_to",
];
const PASSED_ON_VARIABLES: &str = r#"# Added by bootpack migrate.

variable "signing_key" {
  description = "PEM file or gcpkms:// key version that signs the startup script's bundle."
  type        = string
  default     = null
}

variable "compile_playbooks" {
  description = "Turn playbooks into native steps, which need no Ansible."
  type        = bool
  default     = false
}

variable "pins_file" {
  description = "File that holds the SHA-256 of each URL."
  type        = string
  default     = null
}

variable "script_downloads" {
  description = "What scripts fetch is live, pinned to a recording, or to record."
  type        = string
  default     = "live"
}

variable "live_hosts" {
  description = "Hosts that are never recorded."
  type        = list(string)
  default     = []
}

variable "record_to" {
  description = "gs://BUCKET[/FOLDER] to which a VM uploads its recording."
  type        = string
  default     = null
}
"#;
const NAME_DECLARATIONS: &str = r#"
variable "bootpack_module_id" {
  description = "Name of the startup script's bundle. Unset, it is this module's name with a random ending."
  type        = string
  default     = null
}

resource "terraform_data" "bootpack_name" {}
"#;

/// The `.tf` files of one folder. Every path starts at the top of the Toolkit.
pub struct TerraformModule {
    folder: PathBuf,
    files: Vec<TerraformFile>,
}

struct TerraformFile {
    path: PathBuf,
    text: String,
    body: Body,
    /// Parts of the text, and what takes their place.
    edits: Vec<(Range<usize>, String)>,
}

/// A `module` block with a local source.
struct Call {
    /// The position of its file.
    file: usize,
    block: Block,
    callee: PathBuf,
}

impl TerraformModule {
    pub fn parse(folder: &Path, all: &Files) -> Result<Self> {
        let mut files = Vec::new();
        for (path, file) in all.iter().filter(|(path, _)| path.parent() == Some(folder)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let text = String::from_utf8_lossy(&file.bytes).into_owned();
            let is_json = name.ends_with(".tf.json");
            ensure!(!is_json || !text.contains("\"module\""), "{name} calls a module from JSON");
            if name.ends_with(".tf") {
                let body = text.parse().with_context(|| format!("{name} cannot be parsed"))?;
                files.push(TerraformFile { path: path.clone(), text, body, edits: Vec::new() });
            }
        }
        Ok(Self { folder: folder.to_owned(), files })
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.text.as_str())
    }

    pub fn bodies(&self) -> Vec<Body> {
        self.files.iter().map(|file| file.body.clone()).collect()
    }

    pub fn called_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(self.calls()?.into_iter().map(|call| call.callee).collect())
    }

    fn calls(&self) -> Result<Vec<Call>> {
        let mut calls = Vec::new();
        for (file, TerraformFile { body, .. }) in self.files.iter().enumerate() {
            for block in body.get_blocks("module") {
                let source = block.body.get_attribute("source");
                let source = source.and_then(|source| source.value.as_str()).unwrap_or_default();
                ensure!(
                    !source.contains(&format!("//{BUILT_IN_SOURCE}")),
                    "it calls the startup-script module by a URL, as old versions of the Toolkit do"
                );
                if source.starts_with('.') {
                    let callee = joined(&self.folder, source)
                        .with_context(|| format!("it calls {source}, outside the checkout"))?;
                    calls.push(Call { file, block: block.clone(), callee });
                }
            }
        }
        Ok(calls)
    }

    /// Puts its edited files into `all`. `place` says where a path of the Toolkit lies in the copy.
    /// Returns whether `gcluster` gives its bundle the module's id as a name.
    pub fn convert(
        mut self,
        callers: &BTreeSet<PathBuf>,
        place: &dyn Fn(&Path) -> PathBuf,
        all: &mut Files,
    ) -> Result<bool> {
        self.refuse_outside_files()?;
        let calls = self.calls()?;
        let is_ours = |call: &Call| call.callee == Path::new(BUILT_IN_SOURCE);
        let own_calls = calls.iter().filter(|call| is_ours(call)).count();
        let mut buckets = BTreeSet::new();
        for call in &calls {
            let mut lines = Vec::new();
            if is_ours(call) {
                let name = bundle_name(&self.folder, &call.block, own_calls > 1);
                lines.push(format!("bundle_name = {name}"));
                let store = self.files[call.file].source_of(&call.block, "gcs_bucket_path");
                buckets.extend(buckets_in(store, &self.files));
            }
            if is_ours(call) || callers.contains(&call.callee) {
                lines.extend(PASSED_ON.map(|name| format!("{name} = var.{name}")));
            }
            let file = &mut self.files[call.file];
            file.set_source(&call.block, &relative(&place(&self.folder), &place(&call.callee)))?;
            file.add_to(&call.block, &lines)?;
        }
        for file in &mut self.files {
            file.keep_names_of(&buckets)?;
            all.insert(file.path.clone(), File::plain(file.edited()?));
        }
        if callers.contains(&self.folder) {
            self.refuse_taken_names()?;
            let names = if own_calls > 0 { NAME_DECLARATIONS } else { "" };
            let declarations = format!("{PASSED_ON_VARIABLES}{names}");
            all.insert(self.folder.join("bootpack.tf"), File::plain(declarations));
        }
        let metadata = all.get_mut(&self.folder.join("metadata.yaml"));
        Ok(own_calls > 0 && metadata.is_some_and(inject_module_id))
    }

    /// The copy would lack such a file.
    fn refuse_outside_files(&self) -> Result<()> {
        for TerraformFile { path, text, .. } in &self.files {
            let name = path.display();
            ensure!(!text.contains("${path.module}/../"), "{name} uses a file outside its module");
        }
        Ok(())
    }

    fn refuse_taken_names(&self) -> Result<()> {
        for name in PASSED_ON.into_iter().chain([ID_VARIABLE]) {
            let mut variables = self.files.iter().flat_map(|file| file.body.get_blocks("variable"));
            ensure!(
                !variables.any(|variable| variable.has_labels(&[name])),
                "it has an input of its own named {name}"
            );
        }
        Ok(())
    }
}

/// `None` for a path that leaves the top.
fn joined(folder: &Path, source: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in Path::new(source).components() {
        match part {
            Component::ParentDir => path.pop().then_some(())?,
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    Some(path)
}

/// The way from one folder to another, as a local module's `source` must be written.
pub fn relative(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(from, to)| from == to).count();
    let up = "../".repeat(from.components().count() - shared);
    let down = PathBuf::from_iter(to.components().skip(shared));
    format!("{}{}", if up.is_empty() { "./" } else { &up }, down.display())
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
fn buckets_in(expression: &str, files: &[TerraformFile]) -> BTreeSet<String> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[^.\w])(local|google_storage_bucket)\.([\w-]+)").expect("a fixed pattern")
    });
    let mut unread = vec![expression];
    let mut seen = HashSet::new();
    let mut buckets = BTreeSet::new();
    while let Some(expression) = unread.pop() {
        for (_, [kind, name]) in REFERENCE.captures_iter(expression).map(|found| found.extract()) {
            if kind != "local" {
                buckets.insert(name.to_owned());
            } else if seen.insert(name) {
                for file in files {
                    unread.extend(
                        file.body.get_blocks("locals").map(|block| file.source_of(block, name)),
                    );
                }
            }
        }
    }
    buckets
}

/// `gcluster` fills only one input of a module with its id, and the module may have one already.
fn inject_module_id(metadata: &mut File) -> bool {
    const POINTER: &str = "/ghpc/inject_module_id";
    let file = YamlFile::new(&metadata.bytes);
    let lacks_it = |file: &YamlFile| file.values().pointer(POINTER).is_none_or(|it| it.is_null());
    let Some(mut file) = file.filter(lacks_it) else { return false };
    let is_set = file.set(POINTER, &ID_VARIABLE.into(), &[]);
    metadata.bytes = file.bytes();
    is_set
}

impl TerraformFile {
    /// The text of an attribute's value. Empty where the block has no such attribute.
    fn source_of(&self, block: &Block, attribute: &str) -> &str {
        let span = block.body.get_attribute(attribute).and_then(|found| found.value.span());
        span.and_then(|span| self.text.get(span)).unwrap_or_default()
    }

    fn set_source(&mut self, block: &Block, source: &str) -> Result<()> {
        let span = block.body.get_attribute("source").and_then(|found| found.value.span());
        self.edits
            .push((span.context("a source has no place in its file")?, format!("{source:?}")));
        Ok(())
    }

    /// Makes `lines` the last ones of the block.
    fn add_to(&mut self, block: &Block, lines: &[String]) -> Result<()> {
        let closing_brace = block.span().context("a block has no place in its file")?.end - 1;
        if !lines.is_empty() {
            let added = format!("\n  {MARK}\n  {}\n", lines.join("\n  "));
            self.edits.push((closing_brace..closing_brace, added));
        }
        Ok(())
    }

    /// Spack's bucket is named after its script. Terraform could not replace it after an edit,
    /// because the earlier bundles stay in it.
    fn keep_names_of(&mut self, buckets: &BTreeSet<String>) -> Result<()> {
        let holds_bundles = |block: &&Block| {
            buckets.iter().any(|bucket| block.has_labels(&["google_storage_bucket", bucket]))
        };
        let found = Vec::from_iter(self.body.get_blocks("resource").filter(holds_bundles).cloned());
        let lines = ["lifecycle {", "  ignore_changes = [name]", "}"].map(str::to_owned);
        for bucket in found.iter().filter(|bucket| !bucket.body.has_blocks("lifecycle")) {
            self.add_to(bucket, &lines)?;
        }
        Ok(())
    }

    fn edited(&mut self) -> Result<String> {
        let mut text = self.text.clone();
        self.edits.sort_by_key(|(range, _)| range.start);
        for (range, new) in self.edits.iter().rev() {
            text.replace_range(range.clone(), new);
        }
        let name = self.path.display();
        text.parse::<Body>().with_context(|| format!("{name} cannot take a new argument"))?;
        Ok(text)
    }
}
