//! The secrets that a run has fetched, and those of earlier runs, whose values files may still hold.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::{Digest, Hasher, Proxy};
use bootpack_runners::StepContext;

use crate::deadline::{Deadline, Task};
use crate::net::Effort;
use crate::platform::{self, Accessed, Platform};
use crate::{files, paths};

/// A run does not need these values, so it does not wait long for them.
const MASKING_PATIENCE: Duration = Duration::from_secs(5);
/// Of the names that earlier runs have noted, the latest.
const MOST_NAMES: usize = 64;

pub struct Secrets {
    platform: Arc<dyn Platform>,
    proxy: Option<Proxy>,
    values: RefCell<HashMap<String, Vec<u8>>>,
    /// The versions that are masked, or could not be fetched for that.
    tried: RefCell<HashSet<String>>,
    has_asked_steps: Cell<bool>,
}

impl Secrets {
    pub fn new(platform: Arc<dyn Platform>, proxy: Option<Proxy>) -> Self {
        Self {
            platform,
            proxy,
            values: RefCell::default(),
            tried: RefCell::default(),
            has_asked_steps: Cell::new(false),
        }
    }

    /// The value of a version, which is masked from then on, also in later runs.
    pub fn get(&self, version: &str, deadline: Deadline) -> Result<Vec<u8>> {
        if let Some(value) = self.values.borrow().get(version) {
            return Ok(value.clone());
        }
        let Accessed { name, value } =
            self.fetch(version, Effort::Until(deadline))?.finish(deadline)?;
        // `latest` will stand for another value, and this one may then still be in a file.
        if !noted_names().contains(&name) {
            let _ = files::append_private(Path::new(paths::SECRET_NAMES))
                .map(|mut file| writeln!(file, "{name}"));
        }
        self.tried.borrow_mut().extend([name, version.to_owned()]);
        self.values.borrow_mut().insert(version.to_owned(), value.clone());
        Ok(value)
    }

    /// Masks what any run on this machine has fetched, and the versions that `of_steps` gives.
    pub fn mask_earlier(&self, of_steps: impl FnOnce() -> Vec<String>) {
        let mut names = noted_names();
        // An earlier release noted no names.
        if names.is_empty() && !self.has_asked_steps.replace(true) {
            names = of_steps();
        }
        let new = names
            .into_iter()
            .rev()
            .take(MOST_NAMES)
            .filter(|name| self.tried.borrow_mut().insert(name.clone()));
        let deadline = Deadline::after(MASKING_PATIENCE);
        let fetches = Vec::from_iter(new.filter_map(|name| self.fetch(&name, Effort::OneTry).ok()));
        fetches.into_iter().for_each(|fetch| _ = fetch.finish(deadline));
    }

    fn fetch(&self, version: &str, effort: Effort) -> Result<Task<Accessed>> {
        let platform = self.platform.clone();
        let proxy = self.proxy.clone();
        let version = version.to_owned();
        Task::start(move || platform::access_secret(&*platform, &version, proxy.as_ref(), effort))
    }
}

/// Of the present values of these versions. `None` if there are none.
pub fn digest(versions: &[String], context: &StepContext) -> Result<Option<Digest>> {
    let mut hasher = Hasher::default();
    for version in versions {
        hasher.update(Digest::of(context.downloads.secret(version)?).to_string().as_bytes());
    }
    Ok((!versions.is_empty()).then(|| hasher.finish()))
}

fn noted_names() -> Vec<String> {
    fs::read_to_string(paths::SECRET_NAMES).unwrap_or_default().lines().map(str::to_owned).collect()
}
