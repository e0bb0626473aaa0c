//! Makes the system trust a run's authority, and takes that back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::Attributes;
use bootpack_runners::{Program, Supervisor, Unsupervised, disk};

/// Where one family of systems keeps its authorities.
pub struct TrustStore {
    /// Each file in this folder is one, and `rebuild` makes `bundle` from them.
    anchors: &'static str,
    pub bundle: &'static str,
    rebuild: &'static [&'static str],
}

static DEBIAN: TrustStore = TrustStore {
    anchors: "/usr/local/share/ca-certificates",
    bundle: "/etc/ssl/certs/ca-certificates.crt",
    rebuild: &["/usr/sbin/update-ca-certificates", "--fresh"],
};
static RHEL: TrustStore = TrustStore {
    anchors: "/etc/pki/ca-trust/source/anchors",
    bundle: "/etc/pki/tls/certs/ca-bundle.crt",
    rebuild: &["/usr/bin/update-ca-trust", "extract"],
};

impl TrustStore {
    pub fn of_this_machine() -> &'static Self {
        if Path::new(RHEL.anchors).is_dir() && Path::new(RHEL.bundle).exists() {
            &RHEL
        } else {
            &DEBIAN
        }
    }

    /// The file that keeps the authority trusted when a step rebuilds the bundle.
    pub fn anchor(&self, name: &str) -> PathBuf {
        format!("{}/{name}.crt", self.anchors).into()
    }

    /// Appends to the bundle, since a rebuild takes a second or more.
    pub fn add(&self, name: &str, certificate: &str) -> Result<()> {
        let (path, mut bytes) = self.read_bundle()?;
        bytes.extend(block(name, certificate).bytes());
        disk::write_bytes(&path, &bytes, &Attributes::default()).map(drop)
    }

    /// The anchor must be gone already.
    pub fn remove(&self, name: &str, certificate: &str) -> Result<()> {
        let (path, mut bytes) = self.read_bundle()?;
        path.parent().inspect(|folder| disk::remove_abandoned_drafts(folder));
        take_out(&mut bytes, &block(name, certificate));
        // A rebuild has also put it into folders of links, and into Java's store.
        let was_rebuilt = take_out(&mut bytes, &format!("# {name}\n{certificate}\n"))
            || take_out(&mut bytes, certificate)
            || path.with_file_name(format!("{name}.pem")).is_symlink();
        if was_rebuilt {
            let rebuild = Program::new(self.rebuild[0]).args(&self.rebuild[1..]);
            let rebuild = rebuild.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
            Unsupervised.run_checked(&rebuild.captured())?;
        }
        // This also brings back what a step had appended, and the rebuild has dropped.
        match bytes.is_empty() {
            true => disk::remove_file(&path).map(drop),
            false => disk::write_bytes(&path, &bytes, &Attributes::default()).map(drop),
        }
    }

    fn read_bundle(&self) -> Result<(PathBuf, Vec<u8>)> {
        let path = fs::canonicalize(self.bundle).unwrap_or(self.bundle.into());
        let bytes = disk::read_if_present(&path)?.unwrap_or_default();
        Ok((path, bytes))
    }
}

fn block(name: &str, certificate: &str) -> String {
    format!("\n# Added by {name}\n{certificate}")
}

/// Returns whether `text` was there.
fn take_out(bytes: &mut Vec<u8>, text: &str) -> bool {
    let Some(start) = memchr::memmem::find(bytes, text.as_bytes()) else { return false };
    bytes.drain(start..start + text.len());
    true
}
