//! Gives a file new content, after the validation and the backup that its task asks for.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bootpack_bundle::task::files::Safeguards;
use bootpack_bundle::{Blob, BlobHasher, Mode};

use super::access::Wanted;
use super::links;
use crate::Pass;
use crate::Program;
use crate::claims::Edit;
use crate::disk::Held;
use crate::disk::{self, Metadata, Source};
use crate::effects::How;

/// A link is followed.
pub fn holds(path: &Path, bytes: Source) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| bytes.is_in(&file))
}

pub fn with_file<T>(path: &Path, act: impl FnOnce(Source) -> Result<T>) -> Result<T> {
    let blob = measure(path)?;
    let copy = |mut file: &File| Ok(io::copy(&mut File::open(path)?, &mut file).map(drop)?);
    act(Source::Blob(&blob, &copy))
}

pub fn measure(path: &Path) -> Result<Blob> {
    ensure!(path.is_file(), "there is no file at {}", path.display());
    let mut hasher = BlobHasher::default();
    File::open(path)
        .and_then(|file| io::copy(&mut BufReader::with_capacity(256 << 10, file), &mut hasher))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hasher.finish())
}

/// `None` if there is no file. A link is followed.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    if !path.exists() {
        return Ok(None);
    }
    ensure!(path.is_file(), "{} is not a regular file", path.display());
    fs::read(path).map(Some).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a whole file. A link at `path` is replaced.
pub fn replace(
    path: &Path,
    bytes: Source,
    metadata: &Metadata,
    safeguards: &Safeguards,
    pass: &Pass,
) -> Result<()> {
    if pass.is_spared(path) {
        return Ok(());
    }
    let edit = Edit::whole(Held::File(bytes.digest())).with(*metadata);
    pass.needs_edit(path, if path.exists() { "has other content" } else { "is missing" }, &edit)?;
    prepare(path, bytes, metadata, safeguards, pass)?;
    pass.enter([(path.to_owned(), edit)])?;
    disk::write(path, bytes, metadata).map(drop)
}

/// Gives a copy the time at which its source was last changed.
pub fn keep_time(copy: &Path, source: &fs::Metadata) -> Result<()> {
    disk::set_modified(copy, (source.mtime(), source.mtime_nsec().try_into()?))
}

/// Writes the edited text of a file. A link at `path` is followed.
pub fn amend(
    path: &Path,
    text: &[u8],
    access: &Wanted,
    safeguards: &Safeguards,
    pass: &Pass,
) -> Result<()> {
    let (real, bytes) = (links::followed(path)?, Source::Bytes(text));
    let metadata = access.for_content(links::status(&real)?.as_ref())?;
    if pass.is_spared(&real) {
        return Ok(());
    }
    let edit = Edit::new(How::Edit, Held::File(bytes.digest())).with(metadata);
    pass.needs_edit(path, "lacks the task's edit", &edit)?;
    prepare(path, bytes, &metadata, safeguards, pass)?;
    pass.enter([(real.clone(), edit)])?;
    disk::write(&real, bytes, &metadata).map(drop)
}

fn prepare(
    path: &Path,
    bytes: Source,
    metadata: &Metadata,
    safeguards: &Safeguards,
    pass: &Pass,
) -> Result<()> {
    links::require_parent(path)?;
    if let [program, arguments @ ..] = &safeguards.validate[..] {
        // Some programs go by the ending of a file's name.
        let name = Path::new(".candidate").with_extension(path.extension().unwrap_or_default());
        let candidate = pass.step.workspace.path(&name.to_string_lossy())?;
        disk::write(&candidate, bytes, metadata)?;
        let fill = |word: &String| word.replace("%s", &candidate.to_string_lossy());
        let mut check = Program::new(fill(program)).args(arguments.iter().map(fill));
        check.folder = ".".into();
        let verdict = pass.step.supervisor.run_checked(&check);
        disk::remove_file(&candidate)?;
        verdict.context("`validate` refused the new content, so it was not written")?;
    }
    if safeguards.backup && path.is_file() {
        back_up(path)?;
    }
    Ok(())
}

/// The name is of the form that Ansible uses, so that jobs which clear backups away still find it.
fn back_up(path: &Path) -> Result<()> {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let time = time.replace('T', "@").replace('Z', "~");
    let name = |number| PathBuf::from(format!("{}.{number}.{time}", path.display()));
    let free = (std::process::id()..).map(name).find(|it| it.symlink_metadata().is_err());
    let (backup, found) = (free.context("no name is free for a backup")?, path.metadata()?);
    let mut metadata = Wanted::default().over(&found)?;
    (metadata.owner, metadata.group) = (Some(found.uid()), Some(found.gid()));
    // As in Ansible, and so that the program which was replaced keeps no privilege.
    metadata.mode = Some(Mode::new(found.mode() & 0o1777));
    with_file(path, |bytes| disk::write(&backup, bytes, &metadata))?;
    keep_time(&backup, &found)
}
