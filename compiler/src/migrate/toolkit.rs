//! A checkout of the Cluster Toolkit, and self-contained copies of its modules that call ours.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bootpack_bundle::errors::WithCode;
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use super::callers::TerraformModule;
use super::folder::{File, Files};
use super::interface;
use super::module_files::our_module;
use crate::codes::TOOLKIT_NOT_UNDERSTOOD;
use crate::spec::{BUILT_IN_SOURCE, CALLED_MODULES, is_our_module};
use crate::text::listed;

/// It is only ever read.
pub struct Toolkit {
    pub checkout: PathBuf,
    /// Such as `v1.95.0`, if its modules say.
    pub release: Option<String>,
}

/// A module with all that it calls, in one folder, since `gcluster` copies no more than that.
pub struct ModuleCopy {
    pub files: Files,
    /// Whether `gcluster` gives its bundle the module's id as a name.
    pub named_by_id: bool,
}

impl Toolkit {
    /// Fails unless our module can stand in for its startup-script module.
    pub fn open(checkout: &Path) -> Result<Self> {
        let checkout = checkout.canonicalize().with_code(TOOLKIT_NOT_UNDERSTOOD, || {
            format!("cannot find the Toolkit's checkout {}", checkout.display())
        })?;
        let mut toolkit = Self { checkout, release: None };
        toolkit.release =
            toolkit.understood_release().with_code(TOOLKIT_NOT_UNDERSTOOD, || toolkit.refusal())?;
        Ok(toolkit)
    }

    fn refusal(&self) -> String {
        format!("cannot migrate the Toolkit in {}", self.checkout.display())
    }

    fn understood_release(&self) -> Result<Option<String>> {
        let folder = self.checkout.join(BUILT_IN_SOURCE);
        ensure!(folder.join("variables.tf").is_file(), "it has no {BUILT_IN_SOURCE}/variables.tf");
        ensure!(!is_our_module(&folder), "its startup-script module is bootpack's already");
        let path = Path::new(BUILT_IN_SOURCE);
        let theirs = TerraformModule::parse(path, &self.files_in(path)?)?;
        let in_name = Regex::new(r"startup-script/(v\d+(?:\.\d+)+)").expect("a fixed pattern");
        let release = theirs.texts().find_map(|text| Some(in_name.captures(text)?[1].to_owned()));
        let lacking = interface::lacking(&theirs.bodies());
        ensure!(
            lacking.is_empty(),
            "its startup-script module ({}) has {}, which bootpack {} lacks; it is made for v1.95",
            release.as_deref().unwrap_or("of no known version"),
            listed(lacking),
            env!("CARGO_PKG_VERSION")
        );
        Ok(release)
    }

    /// The folder of the module that has this name.
    pub fn find(&self, kind: &str) -> Option<PathBuf> {
        let tops = ["modules", "community/modules"].map(|top| self.checkout.join(top));
        let groups = tops.iter().filter_map(|top| top.read_dir().ok()).flatten().flatten();
        let found =
            groups.map(|group| group.path().join(kind)).filter(|path| path.is_dir()).min()?;
        Some(found.strip_prefix(&self.checkout).ok()?.to_owned())
    }

    /// `None` if the checkout lacks the module, or the module never calls the startup-script module.
    pub fn copy(&self, module: &Path) -> Result<Option<ModuleCopy>> {
        let copy = self.copy_of(module).with_context(|| module.display().to_string());
        copy.with_code(TOOLKIT_NOT_UNDERSTOOD, || self.refusal())
    }

    fn copy_of(&self, top: &Path) -> Result<Option<ModuleCopy>> {
        if !self.checkout.join(top).is_dir() {
            return Ok(None);
        }
        let mut files = Files::new();
        let mut modules = BTreeMap::new();
        let mut unread = vec![top.to_owned()];
        while let Some(path) = unread.pop() {
            if path != Path::new(BUILT_IN_SOURCE) && !modules.contains_key(&path) {
                files.extend(self.files_in(&path)?);
                let module = TerraformModule::parse(&path, &files)?;
                unread.extend(module.called_folders()?);
                modules.insert(path, module);
            }
        }
        let callers = callers_among(&modules)?;
        if !callers.contains(top) {
            return Ok(None);
        }
        // The modules that it calls keep their places relative to each other.
        let place = |path: &Path| match path.strip_prefix(top) {
            Ok(inside) => inside.to_owned(),
            Err(_) => Path::new(CALLED_MODULES).join(path),
        };
        let mut named_by_id = false;
        for (path, module) in modules {
            let is_named = module.convert(&callers, &place, &mut files)?;
            named_by_id |= is_named && path == top;
        }
        let ours = our_module().into_iter();
        files.extend(ours.map(|(name, file)| (Path::new(BUILT_IN_SOURCE).join(name), file)));
        let licence = fs::read(self.checkout.join("LICENSE")).ok();
        files.extend(licence.map(|licence| (top.join("LICENSE"), File::plain(licence))));
        let files = files.into_iter().map(|(path, file)| (place(&path), file)).collect();
        Ok(Some(ModuleCopy { files, named_by_id }))
    }

    /// By their paths in the checkout. Someone may have run Terraform there, so its state is left out.
    fn files_in(&self, folder: &Path) -> Result<Files> {
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            name != ".git" && !name.starts_with(".terraform") && !name.contains(".tfstate")
        };
        let mut files = Files::new();
        let walk = WalkDir::new(self.checkout.join(folder)).follow_links(true).into_iter();
        for entry in walk.filter_entry(is_wanted) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let path = entry.path().strip_prefix(&self.checkout)?;
                let bytes = fs::read(entry.path()).with_context(|| path.display().to_string())?;
                let is_executable = entry.metadata()?.permissions().mode() & 0o100 != 0;
                files.insert(path.to_owned(), File { bytes, is_executable });
            }
        }
        Ok(files)
    }
}

/// The modules that call the startup-script module, also by way of another.
fn callers_among(modules: &BTreeMap<PathBuf, TerraformModule>) -> Result<BTreeSet<PathBuf>> {
    let mut callers = BTreeSet::new();
    let mut called = vec![PathBuf::from(BUILT_IN_SOURCE)];
    while let Some(callee) = called.pop() {
        for (path, module) in modules {
            if module.called_folders()?.contains(&callee) && callers.insert(path.clone()) {
                called.push(path.clone());
            }
        }
    }
    Ok(callers)
}
