//! A recording while it is being made, which outlasts reboots, and its way off the machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use bootpack_bundle::recording::{
    EXPORT_BLOBS, EXPORT_ENTRY, Export, Image, Recording, Reply, Versions,
};
use bootpack_bundle::{BundleKey, BundleStage};
use bootpack_proxy::{tools, why_unreachable};
use bootpack_runners::{RunName, disk};

use super::lists;
use crate::identity::InstanceId;
use crate::{console, files, paths};

const INSTANCE_FILE: &str = "instance";

pub struct Draft {
    folder: PathBuf,
    pub export: Export,
}

fn folder_of(run: &RunName) -> PathBuf {
    paths::downloads(run).join("recording")
}

/// Where a bake leaves its recording, since that must not enter the image.
pub fn file_in_memory(run: &RunName) -> PathBuf {
    paths::control(run, "recording.tar")
}

pub fn has_recording(run: &RunName) -> bool {
    folder_of(run).join(EXPORT_ENTRY).exists() || file_in_memory(run).exists()
}

pub fn is_complete(run: &RunName) -> Result<bool> {
    Ok(Draft::read(run)?.is_none_or(|draft| draft.export.is_complete))
}

/// Writes the run's recording as a tar file.
pub fn export(run: &RunName, mut output: impl Write) -> Result<()> {
    match Draft::read(run)? {
        Some(draft) => draft.write_tar(output),
        None => Ok(io::copy(&mut File::open(file_in_memory(run))?, &mut output).map(drop)?),
    }
}

impl Draft {
    pub fn begin(
        run: &RunName,
        instance: &InstanceId,
        bundle: BundleKey,
        stage: BundleStage,
        image: Image,
    ) -> Result<Self> {
        let recording = Recording {
            recorded_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            image,
            installed: BTreeMap::new(),
            replies: BTreeMap::new(),
        };
        let export =
            Export { format: Export::FORMAT, bundle, stage, is_complete: false, recording };
        let this = Self { folder: folder_of(run), export };
        // A disk that was copied may hold another machine's.
        this.remove()?;
        files::private_folder(&this.folder)?;
        files::private_folder(this.bodies())?;
        fs::write(this.folder.join(INSTANCE_FILE), &instance.0)?;
        this.save().map(|()| this)
    }

    pub fn is_of(&self, instance: &InstanceId) -> bool {
        fs::read_to_string(self.folder.join(INSTANCE_FILE)).is_ok_and(|id| id == instance.0)
    }

    pub fn read(run: &RunName) -> Result<Option<Self>> {
        let folder = folder_of(run);
        let Some(bytes) = disk::read_if_present(&folder.join(EXPORT_ENTRY))? else {
            return Ok(None);
        };
        Ok(Some(Self { folder, export: serde_json::from_slice(&bytes)? }))
    }

    pub fn bodies(&self) -> PathBuf {
        self.folder.join(EXPORT_BLOBS)
    }

    pub fn add_replies(&mut self, replies: BTreeMap<String, Reply>) {
        for (key, mut reply) in replies {
            // The client sees only a closed connection.
            if let Some(cause) = why_unreachable(&reply) {
                console::warn(format!("cannot fetch {key}: {cause}"));
            }
            let earlier = self.export.recording.replies.remove(&key).map(|earlier| earlier.step);
            reply.step = earlier.filter(|step| step != lists::STEP).unwrap_or(reply.step);
            self.export.recording.replies.insert(key, reply);
        }
    }

    /// A package counts for the last step that changed it. One that a step removed is no part of
    /// the image either, since a machine that was baked or half set up may lack it.
    pub fn add_packages(&mut self, step: &str, before: &Versions, after: &Versions) {
        let Recording { image, installed, .. } = &mut self.export.recording;
        let is_unchanged = |name: &String| before.get(name) == after.get(name);
        image.packages.retain(|name, _| after.contains_key(name));
        installed.values_mut().for_each(|versions| versions.retain(|name, _| is_unchanged(name)));
        let changed = after.clone().into_iter().filter(|(name, _)| !is_unchanged(name));
        installed.entry(step.to_owned()).or_default().extend(changed);
        installed.retain(|_, versions| !versions.is_empty());
    }

    /// `earlier` are the recordings that answered for the servers, and so pass on their age.
    pub fn complete(&mut self, earlier: &[Recording]) -> Result<()> {
        let Recording { replies, recorded_at, .. } = &mut self.export.recording;
        if !replies
            .iter()
            .any(|(key, reply)| reply.step != lists::STEP && tools::needs_apt_lists(key))
        {
            replies.retain(|_, reply| reply.step != lists::STEP);
        }
        let has_answered = |other: &&Recording| {
            other
                .replies
                .iter()
                .any(|(key, reply)| reply.body.is_some() && replies.contains_key(key))
        };
        let times = earlier.iter().filter(has_answered).map(|other| &other.recorded_at);
        *recorded_at = times.fold(&*recorded_at, Ord::min).clone();
        self.export.is_complete = true;
        self.save()
    }

    pub fn save(&self) -> Result<()> {
        // The bodies must be on the disk before the list that names them.
        nix::unistd::syncfs(File::open(&self.folder)?)?;
        let bytes = serde_json::to_vec(&self.export)?;
        disk::write_bytes(&self.folder.join(EXPORT_ENTRY), &bytes, &disk::with_mode(0o600))
            .map(drop)
    }

    pub fn write_tar_to(&self, path: &Path) -> Result<()> {
        let _ = fs::remove_file(path);
        self.write_tar(files::append_private(path)?)
    }

    fn write_tar(&self, output: impl Write) -> Result<()> {
        let mut tar = tar::Builder::new(io::BufWriter::with_capacity(1 << 20, output));
        tar.sparse(false);
        tar.append_path_with_name(self.folder.join(EXPORT_ENTRY), EXPORT_ENTRY)?;
        let bodies = self.export.recording.replies.values().filter_map(|reply| reply.body.as_ref());
        for digest in std::collections::BTreeSet::from_iter(bodies.map(|blob| blob.sha256)) {
            let name = Path::new(EXPORT_BLOBS).join(digest.to_string());
            tar.append_path_with_name(self.folder.join(&name), name)?;
        }
        Ok(tar.into_inner()?.flush()?)
    }

    pub fn remove(&self) -> Result<()> {
        Ok(disk::remove_tree(&self.folder)?)
    }
}
