//! `unarchive` with the node's own `tar`, for an archive that the compiler could not unpack.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use bootpack_bundle::task::files::{Origin, Unpack};

use super::access::Wanted;
use crate::Pass;
use crate::Program;
use crate::disk::{self, Folder};

/// How `tar --diff` ends a line about an entry that has to be unpacked again.
const DIFFERENCES: [&str; 5] = [
    ": Mod time differs",
    ": Contents differ",
    ": Size differs",
    ": Symlink differs",
    ": Cannot stat: No such file or directory",
];

pub fn unpack(unpack: &Unpack, pass: &Pass) -> Result<()> {
    let file = match &unpack.origin {
        Origin::Node(path) => return unpack_file(unpack, Path::new(path), pass),
        Origin::Bundle(file) => file,
        Origin::Folder(_) => bail!("a folder is not an archive"),
    };
    let path = pass.step.workspace.path(".archive")?;
    let fetch = |bytes: disk::Source| {
        let file =
            fs::File::options().read(true).write(true).create(true).truncate(true).open(&path)?;
        bytes.fill(&file)
    };
    let result = pass.step.with_source(file, fetch).and_then(|()| unpack_file(unpack, &path, pass));
    disk::remove_file(&path).and(result)
}

fn unpack_file(unpack: &Unpack, archive: &Path, pass: &Pass) -> Result<()> {
    let (folder, supervisor) = (Path::new(&unpack.folder), pass.step.supervisor);
    ensure!(archive.is_file(), "there is no file at {}", archive.display());
    Folder::find(folder)?;
    let access = Wanted::new(&unpack.access)?;
    let tar = |action: &str| {
        let tar = Program::new("tar").args([action, "-C", &unpack.folder, "--force-local"]);
        let tar = tar.args(["--show-transformed-names", "--quoting-style=literal"]);
        let tar = tar.args(&unpack.options).arg("-f").arg(archive).arg("--").args(&unpack.include);
        tar.env("LC_ALL", "C").captured()
    };
    let listing = supervisor.run_checked(&tar("--list"))?.stdout;
    ensure!(!listing.is_empty(), "{} holds nothing", archive.display());
    let compared = supervisor.run(&tar("--diff"))?;
    let report = [compared.stdout, compared.stderr].concat();
    if let Some(line) = String::from_utf8_lossy(&report).lines().find(|it| matters(it, unpack)) {
        pass.needs(format_args!("in {}, {}", unpack.folder, line.trim_start_matches("tar: ")))?;
        supervisor.run_checked(&tar("--extract"))?;
    }
    let mut paths = BTreeSet::new();
    for line in listing.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let name = Path::new(OsStr::from_bytes(line));
        let name = name.strip_prefix("/").unwrap_or(name);
        ensure!(name.iter().all(|part| part != ".."), "{name:?} leads out of the folder");
        // Ansible also gives the access to each top folder, whether or not the archive lists it.
        paths.extend([folder.join(name), folder.join(name.iter().next().unwrap_or_default())]);
    }
    paths.iter().try_for_each(|path| access.give_for_good(path, pass))
}

fn matters(line: &str, unpack: &Unpack) -> bool {
    let access = &unpack.access;
    let from_archive = [
        (&access.owner, ": Uid differs"),
        (&access.group, ": Gid differs"),
        (&access.mode, ": Mode differs"),
    ];
    let from_archive = from_archive.into_iter().filter(|(given, _)| given.is_none());
    // An entry of which `--strip-components` leaves nothing has an empty name.
    !line.starts_with("tar: : ")
        && from_archive.map(|(_, end)| end).chain(DIFFERENCES).any(|end| line.ends_with(end))
}
