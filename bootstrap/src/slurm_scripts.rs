//! The start-up scripts of the Toolkit's Slurm.
//!
//! A deploy writes them to Slurm's bucket, and each VM has a copy of its own script. That copy lags
//! behind, and a VM that mounts the bucket never refreshes it. So the copy only tells which object
//! of the bucket to read.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use bootpack_bundle::Location;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::stub::Stub;
use bootpack_runners::codes::STUB_NEEDED;

use crate::deadline::Deadline;
use crate::net::Effort;
use crate::platform::Platform;
use crate::source;

const COPIES: &str = "/slurm/custom_scripts";
const MOUNTED_BUCKET: &str = "/slurm/bucket";
/// Far more than any stub has.
const MOST_BYTES: u64 = 1 << 20;

pub struct SlurmBucket {
    location: Location,
    is_mounted: bool,
    platform: Arc<dyn Platform>,
}

impl SlurmBucket {
    /// `None` on a machine whose metadata names no such bucket.
    pub fn find(platform: &Arc<dyn Platform>, deadline: Deadline) -> Result<Option<Self>> {
        let Some(url) = platform.attribute("slurm_bucket_path", deadline)? else { return Ok(None) };
        let location = url.parse().with_code(
            STUB_NEEDED,
            || "this VM's slurm_bucket_path names no bucket; give the stub with --stub FILE",
        )?;
        let mount = platform.attribute("slurm_bucket_mount", deadline)?;
        let is_mounted = mount.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Ok(Some(Self { location, is_mounted, platform: platform.clone() }))
    }

    /// The deployed version of the script that a VM has at `copy`.
    pub fn script(&self, copy: &Path, deadline: Deadline) -> Result<Vec<u8>> {
        let object = object_name(copy)
            .with_code(STUB_NEEDED, || format!("{} is not a script of Slurm's", copy.display()))?;
        let read = |location: &Location, effort| {
            source::read_unsigned(location, self.platform.clone(), &object, MOST_BYTES, effort)
        };
        if !self.is_mounted {
            return read(&self.location, Effort::Until(deadline));
        }
        // The mount's caches delay a change, but such a VM may have no access to the bucket itself.
        read(&self.location, Effort::OneTry)
            .or_else(|_| read(&Location::Folder(MOUNTED_BUCKET.to_owned()), Effort::OneTry))
    }
}

/// This VM's deployed script. `None` unless it has one script, and that is a stub.
pub fn own_stub(platform: &Arc<dyn Platform>, deadline: Deadline) -> Result<Option<Stub>> {
    let (folder, name) = match platform.attribute("slurm_instance_role", deadline)?.as_deref() {
        Some("compute") => ("nodeset.d", "ghpc_nodeset_startup.sh"),
        Some("login") => ("login.d", "ghpc_startup.sh"),
        Some("controller") => ("controller.d", "ghpc_startup.sh"),
        _ => return Ok(None),
    };
    let [copy] = &find(&Path::new(COPIES).join(folder), name)[..] else { return Ok(None) };
    let script = match SlurmBucket::find(platform, deadline)? {
        Some(bucket) => bucket.script(copy, deadline)?,
        None => fs::read(copy).unwrap_or_default(),
    };
    Ok(Stub::parse(&script))
}

fn find(folder: &Path, name: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(find(&entry.path(), name));
        } else if entry.file_name() == name {
            found.push(entry.path());
        }
    }
    found
}

/// Slurm makes a level of folders for each part of a nodeset's or login group's name.
fn object_name(copy: &Path) -> Option<String> {
    let (folders, file) = copy.strip_prefix(COPIES).ok()?.to_str()?.rsplit_once('/')?;
    let (kind, group) = folders.split_once(".d")?;
    Some(format!("slurm-{kind}{}-script-{}", group.replace('/', "-"), file.replace('.', "_")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_s_path_gives_the_name_of_its_object() {
        for (copy, object) in [
            ("controller.d/ghpc_startup.sh", "slurm-controller-script-ghpc_startup_sh"),
            (
                "login.d/slurm/login/ghpc_startup.sh",
                "slurm-login-slurm-login-script-ghpc_startup_sh",
            ),
            (
                "nodeset.d/a3/ghpc_nodeset_startup.sh",
                "slurm-nodeset-a3-script-ghpc_nodeset_startup_sh",
            ),
        ] {
            assert_eq!(object_name(&Path::new(COPIES).join(copy)).unwrap(), object);
        }
        assert_eq!(object_name(Path::new("/etc/cron.d/job")), None);
    }
}
