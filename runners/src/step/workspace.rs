//! The run's temporary folder, which holds the files that have bare names.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, DirBuilder, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bootpack_bundle::{Destination, Step};
use nix::sys::statvfs::{FsFlags, statvfs};

use crate::{Machine, RunName, disk};

/// The folder goes into the first of these where programs can be executed.
const PARENTS: [&str; 3] =
    ["/var/lib/bootpack/tmp", "/usr/local/lib/bootpack/tmp", "/run/bootpack/tmp"];
/// This is in memory. The temporary folder holds links to the files here.
const SECRETS: &str = "/run/bootpack/secrets";
/// It has a folder for each run, which belongs to the user whose script is running.
const REQUESTS: &str = "/run/bootpack/requests";
/// What follows the run's name when something of a script's has taken the folder's usual path.
const SPARE_MARK: char = '#';
/// The characters besides letters and digits that a word of a script can have.
const IN_WORDS: &[u8] = b"._+-";
const LISTED_LEFTOVERS: usize = 5;

pub struct Workspace {
    run: RunName,
    parents: [PathBuf; 3],
    secrets: PathBuf,
    requests: PathBuf,
    /// Who owns that folder, once it has been made.
    requester: Cell<Option<Option<u32>>>,
    bare_names: HashSet<String>,
    /// The bare names that are not one plain word.
    unusual_names: Vec<String>,
    has_data: bool,
    /// Each folder that this run has made, held open. The last one is in use.
    folders: RefCell<Vec<(PathBuf, disk::Opened)>>,
    /// The names that bootpack itself has put into the folder.
    placed: RefCell<BTreeSet<String>>,
}

impl Workspace {
    /// Removes what a killed run of the same name left. The folder is made when it is first needed.
    pub fn new(machine: &Machine, run: &RunName, steps: &[Step]) -> Self {
        let runners = || steps.iter().filter(|step| step.is_runner());
        let bare_names: HashSet<_> =
            runners().filter_map(Self::bare_name).map(str::to_owned).collect();
        let is_data = |step: &&Step| step.action.script().is_none();
        let is_unusual = |name: &&String| !name.bytes().all(is_in_word) || name.starts_with('-');
        let workspace = Self {
            run: run.clone(),
            parents: PARENTS.map(|parent| machine.path(parent)),
            requests: machine.path(REQUESTS).join(run.as_str()),
            requester: Cell::default(),
            secrets: machine.path(SECRETS).join(run.as_str()),
            unusual_names: bare_names.iter().filter(is_unusual).cloned().collect(),
            bare_names,
            has_data: runners().filter(is_data).any(|step| Self::bare_name(step).is_some()),
            folders: RefCell::default(),
            placed: RefCell::default(),
        };
        let is_ours = |path: &PathBuf| {
            let name = path.file_name().and_then(|name| name.to_str());
            name.and_then(|name| name.split(SPARE_MARK).next()) == Some(run.as_str())
        };
        let abandoned = workspace.parents.iter().flat_map(disk::entries).filter(is_ours);
        for folder in abandoned.chain([workspace.secrets.clone()]) {
            let _ = disk::remove_tree(&folder);
        }
        workspace
    }

    /// The name that a runner's file or folder has in the temporary folder.
    pub fn bare_name(step: &Step) -> Option<&str> {
        step.action.destination().filter(|path| path.is_temporary()).map(Destination::as_str)
    }

    /// Where an update puts the files that it fetches before its first step. A later run removes
    /// the folder if this one is killed.
    pub fn fetched_ahead(&self) -> PathBuf {
        self.parents[0].join(format!("{}{SPARE_MARK}fetched", self.run))
    }

    /// A script creates this file to ask for a reboot.
    pub fn reboot_file(&self) -> PathBuf {
        self.requests.join("reboot")
    }

    /// Lets this user, and no other but root, create [`Self::reboot_file`].
    pub(crate) fn take_requests_of(&self, user: Option<u32>) -> std::io::Result<()> {
        if self.requester.replace(Some(user)) == Some(user) && self.requests.exists() {
            return Ok(());
        }
        fs::create_dir_all(self.requests.parent().unwrap_or(Path::new("/")))?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.requests)?;
        std::os::unix::fs::chown(
            &self.requests,
            user.or(Some(nix::unistd::geteuid().as_raw())),
            None,
        )
    }

    /// Whether every script starts in the temporary folder, because a data runner writes there.
    pub fn has_data(&self) -> bool {
        self.has_data
    }

    /// Whether `text` has the bare name of a runner in it, other than `own`.
    pub fn is_named_in(&self, text: &[u8], own: &str) -> bool {
        let words =
            text.split(|&byte| !is_in_word(byte)).filter_map(|word| str::from_utf8(word).ok());
        // A hyphen can lead up to a name, as in `${FILE:-name}`.
        let mut words = words.map(|word| word.trim_start_matches('-'));
        words.any(|word| word != own && self.bare_names.contains(word))
            || (self.unusual_names.iter().filter(|name| *name != own))
                .any(|name| text.windows(name.len()).any(|part| part == name.as_bytes()))
    }

    /// Whether a script has removed the folder, mounted over it or put something in its place.
    pub fn is_lost(&self) -> bool {
        self.folders.borrow().last().is_some_and(|(path, folder)| !folder.is_at(path))
    }

    /// The folder's path. A new folder is made when there is none, or when the last one is lost.
    pub fn folder(&self) -> Result<PathBuf> {
        if self.folders.borrow().is_empty() || self.is_lost() {
            let made = self.create().context("cannot make the temporary folder")?;
            self.folders.borrow_mut().push(made);
        }
        Ok(self.folders.borrow().last().expect("one was just made").0.clone())
    }

    fn create(&self) -> Result<(PathBuf, disk::Opened)> {
        let can_execute = |parent: &&PathBuf| {
            let found = parent.ancestors().find_map(|folder| statvfs(folder).ok());
            found.is_some_and(|found| {
                !found.flags().intersects(FsFlags::ST_NOEXEC | FsFlags::ST_RDONLY)
            })
        };
        let parent = self.parents.iter().find(can_execute).unwrap_or(&self.parents[0]);
        fs::create_dir_all(parent)?;
        let mut path = parent.canonicalize()?.join(self.run.as_str());
        if path.symlink_metadata().is_ok() {
            path.set_file_name(format!("{}{SPARE_MARK}{:x}", self.run, fastrand::u32(..)));
        }
        DirBuilder::new().mode(0o700).create(&path)?;
        let folder = disk::Opened::new(File::open(&path)?);
        Ok((path, folder))
    }

    /// The folder for a script to start in. The users whom it may change to can enter it too.
    pub fn working_folder(&self) -> Result<PathBuf> {
        let folder = self.folder()?;
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        Ok(folder)
    }

    /// Where to write the file with a bare name.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.placed.borrow_mut().insert(name.to_owned());
        Ok(self.folder()?.join(name))
    }

    /// Where to write a file or folder, whether or not it has a bare name.
    pub fn place_of(&self, destination: &Destination) -> Result<PathBuf> {
        let name = destination.as_str();
        if destination.is_temporary() { self.path(name) } else { Ok(name.into()) }
    }

    /// Where to write a secret with a bare name, so that it stays off the disk.
    pub fn secret_path(&self, name: &str) -> Result<PathBuf> {
        let link = self.path(name)?;
        let create = || {
            fs::create_dir_all(self.secrets.parent().unwrap_or(Path::new("/")))?;
            // The file's own mode and owner decide who can read it.
            DirBuilder::new().recursive(true).mode(0o711).create(&self.secrets)?;
            let _ = fs::remove_file(&link);
            symlink(self.secrets.join(name), &link)
        };
        create().with_context(|| format!("cannot write {}", link.display()))?;
        Ok(self.secrets.join(name))
    }

    /// Removes the folder, and returns warnings about what scripts left in it.
    pub fn remove(&self) -> Vec<String> {
        let _ = disk::remove_tree(&self.secrets);
        let _ = disk::remove_tree(&self.requests);
        let mut warnings = Vec::new();
        for (path, folder) in self.folders.take().into_iter().rev() {
            // This reaches our own folder even when something is mounted over it.
            let held = PathBuf::from(format!("/proc/self/fd/{}", folder.file.as_raw_fd()));
            if fs::read_link(&held).is_ok_and(|now| now == path) {
                warnings.extend(self.empty(&held, &path));
            }
        }
        warnings
    }

    fn empty(&self, held: &Path, path: &Path) -> Vec<String> {
        let mut lost = Vec::new();
        for entry in disk::entries(held) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if disk::remove_tree(&entry).is_ok() && !self.placed.borrow().contains(&name) {
                lost.push(name);
            }
        }
        lost.sort_unstable();
        let mut warnings = Vec::new();
        if !lost.is_empty() {
            let more = lost.len().checked_sub(LISTED_LEFTOVERS).filter(|more| *more > 0);
            lost.truncate(LISTED_LEFTOVERS);
            warnings.push(format!(
                "scripts left {}{} in the temporary folder, which is now removed; use an absolute \
                 path for what should stay",
                lost.join(", "),
                more.map(|more| format!(" and {more} more")).unwrap_or_default()
            ));
        }
        if fs::remove_dir(path).is_err() && path.exists() {
            warnings
                .push(format!("{} was not removed: something is mounted in it", path.display()));
        }
        warnings
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || IN_WORDS.contains(&byte)
}
