//! Makes a copy of the Cluster Toolkit's modules in which the startup-script module is ours.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use regex::Regex;
use serde::Serialize;
use url::Url;
use walkdir::WalkDir;

use super::callers::{self, Caller};
use super::interface;
use super::module_files::{self, BUILT_IN_SOURCE};
use super::repository::Repository;
use crate::codes::{self, TOOLKIT_NOT_UNDERSTOOD};
use crate::files::TemporaryFolder;
use crate::spec::{COPY_TAG_MARK, is_our_module};
use crate::text::listed;

/// All that `toolkit_modules_url` is asked for, and the licence. The rest of a checkout often
/// holds deployments, with their state.
const COPIED: [&str; 4] = ["modules", "community/modules", "LICENSE", "NOTICE"];

#[derive(Serialize)]
pub struct ToolkitCopy {
    pub folder: PathBuf,
    /// For `toolkit_modules_url` and `toolkit_modules_version`.
    pub url: String,
    pub version: String,
    pub callers: Vec<Caller>,
}

impl ToolkitCopy {
    /// Only reads `checkout`. Nothing is written to `into` unless the whole copy can be made.
    pub fn make(checkout: &Path, into: &Path) -> Result<Self> {
        let checkout = checkout.canonicalize().with_code(TOOLKIT_NOT_UNDERSTOOD, || {
            format!("cannot find the Toolkit's checkout {}", checkout.display())
        })?;
        let not_understood = || format!("cannot migrate the Toolkit in {}", checkout.display());
        let release =
            understood_release(&checkout).with_code(TOOLKIT_NOT_UNDERSTOOD, not_understood)?;
        let repository = Repository::at(into)?;
        ensure_with!(
            !repository.folder.starts_with(&checkout) && !checkout.starts_with(&repository.folder),
            codes::FOLDER_IN_USE,
            "--into must name a folder outside the checkout, which is never changed"
        );

        let scratch = TemporaryFolder::new("bootpack-toolkit-")
            .with_code(codes::LOCAL_FILE, || "cannot make a temporary folder")?;
        let top = scratch.path().join("toolkit");
        let modules = copy_modules(&checkout, &top)
            .with_code(codes::LOCAL_FILE, || format!("cannot copy {}", checkout.display()))?;
        let mut found = Vec::new();
        for module in modules {
            let caller =
                callers::convert(&top, &module).with_context(|| module.display().to_string());
            found.extend(caller.with_code(TOOLKIT_NOT_UNDERSTOOD, not_understood)?);
        }
        module_files::write_to(&top.join(BUILT_IN_SOURCE))?;

        let stem = format!("{release}{COPY_TAG_MARK}{}", env!("CARGO_PKG_VERSION"));
        let version = repository.commit(&top, &scratch.path().join("index"), &stem)?;
        let url = Url::from_file_path(&repository.folder).expect("the path is absolute");
        Ok(Self { folder: repository.folder, url: format!("git::{url}"), version, callers: found })
    }
}

/// The Toolkit's version, if ours can stand in for its startup-script module.
fn understood_release(checkout: &Path) -> Result<String> {
    let theirs = checkout.join(BUILT_IN_SOURCE);
    ensure!(theirs.join("variables.tf").is_file(), "it has no {BUILT_IN_SOURCE}/variables.tf");
    ensure!(!is_our_module(&theirs), "its startup-script module is bootpack's already");
    let files = callers::terraform_files(&theirs)?;
    let in_name = Regex::new(r"startup-script/(v\d+(?:\.\d+)+)").expect("a fixed pattern");
    let stated = files.iter().find_map(|(_, text, _)| Some(in_name.captures(text)?[1].to_owned()));
    let release = stated.unwrap_or_else(|| "toolkit".to_owned());
    let lacking = interface::lacking(&Vec::from_iter(files.into_iter().map(|(.., body)| body)));
    ensure!(
        lacking.is_empty(),
        "its startup-script module ({release}) has {}, which bootpack {} lacks; it is made for v1.95",
        listed(lacking),
        env!("CARGO_PKG_VERSION")
    );
    Ok(release)
}

/// Returns the folders, relative to both. Links are followed, so that no edit can reach the checkout.
fn copy_modules(checkout: &Path, top: &Path) -> Result<Vec<PathBuf>> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_state = matches!(&*name, ".git" | ".terraform") || name.contains(".tfstate");
        !is_state && entry.path() != checkout.join(BUILT_IN_SOURCE)
    };
    let mut folders = Vec::new();
    fs::create_dir(top)?;
    for part in COPIED.map(|part| checkout.join(part)).into_iter().filter(|part| part.exists()) {
        for entry in WalkDir::new(part)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_wanted)
        {
            let entry = entry?;
            let path = entry.path().strip_prefix(checkout)?;
            if entry.file_type().is_dir() {
                fs::create_dir_all(top.join(path))?;
                folders.push(path.to_owned());
            } else if entry.file_type().is_file() {
                copy_file(entry.path(), &top.join(path))
                    .with_context(|| path.display().to_string())?;
            }
        }
    }
    Ok(folders)
}

/// The copy can be edited, even where the checkout is read-only.
fn copy_file(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to)?;
    let mode = to.metadata()?.permissions().mode();
    Ok(fs::set_permissions(to, fs::Permissions::from_mode(mode | 0o600))?)
}
