//! What `publish --note` signs.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use bootpack_bundle::envelope::Note;

const LONGEST: usize = 4096;

pub fn parse(text: &str) -> Result<String> {
    ensure!(text.len() <= LONGEST, "a note may have at most {LONGEST} bytes");
    Ok(text.to_owned())
}

/// With the commit of the git repository that tracks the spec, if there is one.
pub fn with_commit(text: &str, spec: &Path) -> Note {
    let folder = spec.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let name = spec.file_name().unwrap_or_default().to_string_lossy();
    let git = |args: &[&str]| {
        let done = Command::new("git")
            .arg("-C")
            .arg(folder)
            .args(args)
            .stdin(Stdio::null())
            .output()
            .ok()?;
        done.status.success().then(|| String::from_utf8_lossy(&done.stdout).trim().to_owned())
    };
    let tracked = git(&["--literal-pathspecs", "ls-files", "--error-unmatch", "--", &name]);
    let commit = tracked.and_then(|_| git(&["rev-parse", "--verify", "HEAD"]));
    // New files do not count, since the shell has just made the one that takes the stub.
    let changes = || git(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"]);
    let uncommitted_changes = commit.is_some() && changes().is_none_or(|it| !it.is_empty());
    Note { text: text.to_owned(), commit, uncommitted_changes }
}
