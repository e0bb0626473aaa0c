//! Turns `--image` into a folder that holds a system's root. What the author gave is only read.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::chroot;
use serde_json::Value;

use crate::lower::sources::archive::tar_stream;

pub const SYSTEMD_PATHS: [&str; 2] = ["usr/lib/systemd/systemd", "lib/systemd/systemd"];
/// An OCI index can lead to another.
const MOST_INDEXES: usize = 4;

/// What has to be unpacked goes into `scratch`. Only root can keep the files' owners.
pub fn open(
    image: &Path,
    scratch: &Path,
    keeps_owners: bool,
    needs_systemd: bool,
) -> Result<PathBuf> {
    let mut root = image.canonicalize()?;
    if !root.is_dir() {
        unpack(&root, &scratch.join("tarball"), keeps_owners, false)?;
        root = scratch.join("tarball");
    }
    if let Some(layers) = layers(&root).context("its list of layers cannot be read")? {
        let merged = scratch.join("layers");
        for layer in layers {
            unpack(&root.join(&layer), &merged, keeps_owners, true)
                .with_context(|| format!("cannot unpack its layer {}", layer.display()))?;
        }
        root = merged;
    }
    // A tarball of a folder, and not of its content.
    if let [only] = &root.read_dir()?.flatten().collect::<Vec<_>>()[..]
        && only.file_type()?.is_dir()
    {
        root = only.path();
    }
    let has =
        |paths: [&str; 2]| paths.iter().any(|path| root.join(path).symlink_metadata().is_ok());
    ensure!(
        has(["usr/bin/bash", "bin/bash"]),
        "it has no /bin/bash, so it is no system that a stub can run on"
    );
    ensure!(!needs_systemd || has(SYSTEMD_PATHS), "it has no systemd for --boot to start");
    Ok(root)
}

/// The layers of what `docker save` or `podman save` wrote, lowest first. `None` for anything else.
fn layers(folder: &Path) -> Result<Option<Vec<PathBuf>>> {
    let read =
        |path: &Path| anyhow::Ok(serde_json::from_slice::<Value>(&fs::read(folder.join(path))?)?);
    let blob =
        |entry: &Value| Some(Path::new("blobs").join(entry["digest"].as_str()?.replace(':', "/")));
    if folder.join("manifest.json").is_file() {
        let mut images = read("manifest.json".as_ref())?;
        let count = images.as_array().map_or(0, Vec::len);
        ensure!(count == 1, "it holds {count} images, and must hold one");
        return Ok(Some(serde_json::from_value(images[0]["Layers"].take())?));
    } else if !folder.join("oci-layout").is_file() {
        return Ok(None);
    }
    let own = if env::consts::ARCH == "aarch64" { "arm64" } else { "amd64" };
    let mut document = read("index.json".as_ref())?;
    for _ in 0..MOST_INDEXES {
        let Some(listed) = document["manifests"].as_array() else { break };
        let fits =
            |it: &&Value| it["platform"]["architecture"].as_str().is_none_or(|arch| arch == own);
        let chosen = listed.iter().find(fits).and_then(blob);
        document = read(&chosen.with_context(|| format!("it has no image for {own}"))?)?;
    }
    let layers = document["layers"].as_array().and_then(|all| all.iter().map(blob).collect());
    Ok(Some(layers.context("its manifest has no layers")?))
}

/// In a thread whose root is `folder`, so that no path or link in the archive can lead out of it.
fn unpack(tarball: &Path, folder: &Path, keeps_owners: bool, is_layer: bool) -> Result<()> {
    ensure!(tarball.is_file(), "it is neither a folder nor a file");
    fs::create_dir_all(folder)?;
    let file = File::open(tarball)?;
    let confined = || {
        unshare(CloneFlags::CLONE_FS)?;
        chroot(folder)?;
        env::set_current_dir("/")?;
        let mut archive = tar::Archive::new(tar_stream(file)?);
        archive.set_preserve_permissions(true);
        archive.set_preserve_ownerships(keeps_owners);
        let mut own = HashSet::new();
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (path, kind) = (Path::new("/").join(entry.path()?), entry.header().entry_type());
            if is_layer && remove_as_marked(&path, &own)? {
                continue;
            }
            // The sandbox has its own devices.
            if !(kind.is_character_special() || kind.is_block_special() || kind.is_fifo()) {
                if path.symlink_metadata().is_ok_and(|old| old.is_dir() != kind.is_dir()) {
                    remove(&path)?;
                }
                entry.unpack_in("/")?;
                own.extend(path.ancestors().map(Path::to_owned));
            }
        }
        Ok(())
    };
    thread::scope(|scope| scope.spawn(confined).join())
        .map_err(|_| anyhow!("unpacking it failed"))?
}

/// A layer marks what it removes from those below. `own` are its own paths so far.
fn remove_as_marked(path: &Path, own: &HashSet<PathBuf>) -> Result<bool> {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    match name.strip_prefix(".wh.") {
        None => return Ok(false),
        Some(".wh..opq") => {
            let siblings = path.with_file_name("").read_dir().into_iter().flatten().flatten();
            siblings
                .map(|it| it.path())
                .filter(|it| !own.contains(it))
                .try_for_each(|it| remove(&it))?;
        }
        Some(removed) => remove(&path.with_file_name(removed))?,
    }
    Ok(true)
}

fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(fs::remove_dir_all(path)?),
        Ok(_) => Ok(fs::remove_file(path)?),
        Err(_) => Ok(()),
    }
}
