//! `unarchive` with the node's own `tar`, for an archive that the compiler could not unpack.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use bootpack_bundle::task::files::{Origin, Unpack};

use super::access::Wanted;
use super::links;
use crate::claims::Edit;
use crate::disk::{self, Folder, Held};
use crate::effects::How;
use crate::{Pass, Program};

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
    let mut paths = BTreeMap::new();
    for line in listing.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let name = Path::new(OsStr::from_bytes(line));
        let name = name.strip_prefix("/").unwrap_or(name);
        ensure!(name.iter().all(|part| part != ".."), "{name:?} leads out of the folder");
        let inside = |name: &Path| PathBuf::from_iter(folder.join(name).components());
        paths.insert(inside(name), line.ends_with(b"/"));
        // Ansible also gives the access to each top folder, whether or not the archive lists it.
        paths.entry(inside(name.iter().next().unwrap_or_default().as_ref())).or_insert(true);
    }
    let compared = supervisor.run(&tar("--diff"))?;
    let report = [compared.stdout, compared.stderr].concat();
    if let Some(line) = String::from_utf8_lossy(&report).lines().find(|it| matters(it, unpack)) {
        let files = paths.iter().filter(|(_, is_folder)| !**is_folder);
        pass.list(|found| found.entries.extend(files.map(|(path, _)| path.clone())));
        pass.needs(format_args!("in {}, {}", unpack.folder, line.trim_start_matches("tar: ")))?;
        let edits = paths.iter().map(|(path, is_folder)| edit(path, *is_folder, folder));
        pass.enter_found(edits)?;
        supervisor.run_checked(&tar("--extract"))?;
    }
    access.give_all(paths.into_keys(), pass)
}

/// `tar` keeps a folder that is there, and removes anything else before it writes.
fn edit(path: &Path, is_folder: bool, top: &Path) -> (PathBuf, Edit) {
    let path = links::followed(path).ok().filter(|_| path == top).unwrap_or(path.to_owned());
    let edit = match (is_folder, path.is_dir() && !path.is_symlink()) {
        (true, true) => Edit::new(How::Attributes, Held::Pending),
        (true, false) => Edit::whole(Held::Folder),
        // No later step stands in for this one, since only the archive tells what the file holds.
        (false, _) => Edit::new(How::Edit, Held::Pending),
    };
    (path, edit)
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
