//! The git repository that holds a copy of the Toolkit.
//!
//! Each content gets a tag of its own that never moves, so a deployment keeps the modules that it
//! was made with.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{bail_with, ensure_with};

use crate::codes;
use crate::spec::COPY_TAG_MARK;

/// A key of git's configuration, which only a repository that bootpack has made has.
const MARK: &str = "bootpack.copy";

pub struct Repository {
    /// Absolute. Links are resolved as far as it exists.
    pub folder: PathBuf,
}

impl Repository {
    /// Changes nothing. The folder must be missing, empty, or an earlier copy with nothing added.
    pub fn at(folder: &Path) -> Result<Self> {
        let this = Self { folder: resolved(folder)? };
        let shown = this.folder.display();
        if !this.folder.exists() || this.folder.read_dir().is_ok_and(|mut it| it.next().is_none()) {
            return Ok(this);
        }
        ensure_with!(
            this.git(&["config", "--local", MARK]).is_ok(),
            codes::FOLDER_IN_USE,
            "{shown} is neither an empty folder nor a copy that bootpack has made"
        );
        let has_own_commits = this.head().is_some()
            && !this.git(&["tag", "--points-at", "HEAD"])?.contains(COPY_TAG_MARK);
        ensure_with!(
            !has_own_commits && this.git(&["status", "--porcelain", "--ignored"])?.is_empty(),
            codes::FOLDER_IN_USE,
            "{shown} has changes that bootpack did not make; make them in the Toolkit's checkout, \
             and name another folder with --into"
        );
        Ok(this)
    }

    /// Commits what `content` holds and checks it out. Returns its tag, which starts with `stem`.
    pub fn commit(&self, content: &Path, index: &Path, stem: &str) -> Result<String> {
        if !self.folder.join(".git").exists() {
            std::fs::create_dir_all(&self.folder).with_code(codes::LOCAL_FILE, || {
                format!("cannot make {}", self.folder.display())
            })?;
            self.git(&["-c", "init.defaultBranch=main", "init", "--quiet"])?;
            self.git(&["config", MARK, "true"])?;
        }
        let staged = |args: &[&str]| {
            let mut git = self.command(args);
            run(git.current_dir(content).env("GIT_WORK_TREE", content).env("GIT_INDEX_FILE", index))
        };
        staged(&["add", "--all", "--force", "."])?;
        let tree = staged(&["write-tree"])?;
        let tag = format!("{stem}-{tree:.8}");
        if self.git(&["tag", "--list", &tag])?.is_empty() {
            let (message, head) =
                (format!("Switch the Toolkit's modules to bootpack ({stem})"), self.head());
            let mut args = vec!["commit-tree", &tree, "-m", &message];
            args.extend(head.iter().flat_map(|head| ["-p", head]));
            self.git(&["tag", &tag, &self.git(&args)?])?;
        }
        self.git(&["reset", "--quiet", "--hard", &tag])?;
        Ok(tag)
    }

    fn head(&self) -> Option<String> {
        self.git(&["rev-parse", "--verify", "HEAD"]).ok()
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        run(self.command(args).current_dir(&self.folder))
    }

    /// The user's settings, such as hooks, signing and the conversion of line endings, stay out of it.
    fn command(&self, args: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        git.env("GIT_CONFIG_NOSYSTEM", "1");
        git.env("GIT_DIR", self.folder.join(".git")).env("GIT_WORK_TREE", &self.folder);
        git.args(["-c", "user.name=bootpack", "-c", "user.email=bootpack@localhost"]).args(args);
        git
    }
}

fn run(git: &mut Command) -> Result<String> {
    let done =
        git.stdin(Stdio::null()).output().with_code(codes::GIT_FAILED, || "cannot start git")?;
    if !done.status.success() {
        bail_with!(
            codes::GIT_FAILED,
            "git failed: {}",
            String::from_utf8_lossy(&done.stderr).trim()
        );
    }
    Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned())
}

fn resolved(path: &Path) -> Result<PathBuf> {
    let path =
        path::absolute(path).with_code(codes::LOCAL_FILE, || format!("cannot use {path:?}"))?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(_), Some((parent, name))) => Ok(resolved(parent)?.join(name)),
        (found, _) => {
            found.with_code(codes::LOCAL_FILE, || format!("cannot find {}", path.display()))
        }
    }
}
