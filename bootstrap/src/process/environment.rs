//! The variables that a step's programs get.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use bootpack_bundle::Proxy;
use bootpack_runners::PROGRAM_FOLDERS;
use nix::unistd::{AccessFlags, ROOT, User, access};

/// Holds the id of the step that started a process.
pub const STEP_VARIABLE: &str = "BOOTPACK_STEP";
/// Names the run whose proxy the other variables lead to.
pub const DOWNLOADS_VARIABLE: &str = "BOOTPACK_DOWNLOADS";

#[derive(Clone)]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// Our own, with what Google's script runner and Slurm leave out.
    pub fn inherited(proxy: Option<&Proxy>) -> Self {
        let mut this = Self(env::vars_os().collect());
        for name in ["BOOTPACK_PROXY", "BOOTPACK_NO_PROXY", "BOOTPACK_ATTRIBUTE", "OLDPWD"] {
            this.0.remove(OsStr::new(name));
        }
        for (name, value) in [("HOME", "/root"), ("USER", "root"), ("LOGNAME", "root")] {
            if env::var_os(name).is_none_or(|set| set.is_empty()) {
                this.set(name, value);
            }
        }
        // Without this, every bash looks root up, which is a tenth of its start.
        if env::var_os("SHELL").is_none()
            && let Ok(Some(root)) = User::from_uid(ROOT)
        {
            this.set("SHELL", root.shell);
        }
        let given = env::var_os("PATH").unwrap_or_default();
        let mut folders: Vec<_> =
            env::split_paths(&given).filter(|path| path.is_absolute()).collect();
        // What is missing goes in front, where the usual order has the /usr/local folders.
        let missing: Vec<_> = PROGRAM_FOLDERS
            .map(PathBuf::from)
            .into_iter()
            .filter(|f| !folders.contains(f))
            .collect();
        let first_usual = folders
            .iter()
            .position(|folder| PROGRAM_FOLDERS.iter().any(|usual| folder == Path::new(usual)));
        let place = first_usual.unwrap_or(folders.len());
        folders.splice(place..place, missing);
        this.set("PATH", env::join_paths(folders).unwrap_or_default());
        // The proxy of an enclosing run covers this one too.
        if env::var_os(DOWNLOADS_VARIABLE).is_none() {
            this.use_proxy(proxy);
        }
        this
    }

    pub fn use_proxy(&mut self, proxy: Option<&Proxy>) {
        let Some(proxy) = proxy else { return };
        let (url, no_proxy) = (&proxy.url, &proxy.portable_no_proxy());
        for (name, value) in [("http_proxy", url), ("https_proxy", url), ("no_proxy", no_proxy)] {
            self.set(name, value);
            self.set(&name.to_uppercase(), value);
        }
    }

    pub fn get(&self, name: &str) -> Option<&OsString> {
        self.0.get(OsStr::new(name))
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(super) fn with<'a>(
        &'a self,
        extra: &'a BTreeMap<OsString, OsString>,
    ) -> impl Iterator<Item = (&'a OsString, &'a OsString)> {
        self.0.iter().filter(|(name, _)| !extra.contains_key(*name)).chain(extra)
    }

    pub(super) fn find(
        &self,
        program: &OsStr,
        extra: &BTreeMap<OsString, OsString>,
    ) -> io::Result<PathBuf> {
        if program.as_bytes().contains(&b'/') {
            return Ok(program.into());
        }
        let paths = [extra, &self.0].into_iter().filter_map(|vars| vars.get(OsStr::new("PATH")));
        (paths.flat_map(env::split_paths).map(|folder| folder.join(program)))
            .find(|path| access(path, AccessFlags::X_OK).is_ok() && path.is_file())
            .ok_or_else(|| {
                io::Error::new(io::ErrorKind::NotFound, "it is not installed, or not on PATH")
            })
    }
}
