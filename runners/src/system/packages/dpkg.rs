//! Reading dpkg's status file, which takes a fraction of the time that starting dpkg does.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use bootpack_bundle::locked;

use super::presence::Presence;
use crate::{Machine, disk};

const STATUS_FILE: &str = "/var/lib/dpkg/status";

/// The last reading, with the inode, size and time of change that the file had.
static LAST_READ: Mutex<Option<([i64; 4], Arc<Status>)>> = Mutex::new(None);

#[derive(PartialEq)]
pub struct Status {
    pub packages: Vec<Package>,
    native_architecture: String,
}

#[derive(Debug, PartialEq)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub architecture: String,
    /// Such as `install` or `hold`.
    pub selection: String,
    pub presence: Presence,
    /// Its `Pre-Depends` and `Depends`, with commas between them.
    pub depends: String,
    pub provides: String,
}

impl Status {
    pub fn read(machine: &Machine) -> Result<Arc<Self>> {
        let (path, failed) = (machine.path(STATUS_FILE), || format!("cannot read {STATUS_FILE}"));
        let file = path.metadata().with_context(failed)?;
        let stamp = [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()];
        let mut last = locked(&LAST_READ);
        // Unit tests rewrite the file in place, faster than its time of change can show.
        if let Some((_, status)) = last.as_ref().filter(|(seen, _)| *seen == stamp && !cfg!(test)) {
            return Ok(status.clone());
        }
        let text = disk::read_text(path).with_context(failed)?;
        let status = Arc::new(Self {
            packages: text.split("\n\n").filter_map(Package::parse).collect(),
            native_architecture: machine.arch.to_string(),
        });
        *last = Some((stamp, status.clone()));
        Ok(status)
    }

    /// The packages that a name without an architecture can mean.
    pub fn native(&self) -> impl Iterator<Item = &Package> {
        let is_native = |it: &str| matches!(it, "all" | "") || it == self.native_architecture;
        self.packages.iter().filter(move |package| is_native(&package.architecture))
    }

    pub fn all_installed(&self) -> impl Iterator<Item = &Package> {
        self.native().filter(|package| package.presence == Presence::Installed)
    }

    /// Also those whose installation has failed half way.
    pub fn all_present(&self) -> impl Iterator<Item = &Package> {
        self.native().filter(|package| package.presence != Presence::Absent)
    }

    pub fn present(&self, name: &str) -> Option<&Package> {
        self.all_present().find(|package| package.name == name)
    }

    pub fn installed(&self, name: &str) -> Option<&Package> {
        self.all_installed().find(|package| package.name == name)
    }
}

impl Package {
    /// Reads one paragraph of the status file or of a package list, or a package's control file.
    pub fn parse(paragraph: &str) -> Option<Self> {
        let fields = deb822_fast::borrowed::iter_paragraphs_borrowed(paragraph).next()?.ok()?;
        let field = |name| fields.get(name).unwrap_or_default().join(" ").trim().to_owned();
        let name = field("Package");
        let status = field("Status");
        (!name.is_empty()).then(|| Self {
            name,
            version: field("Version"),
            architecture: field("Architecture"),
            selection: status.split(' ').next().unwrap_or_default().to_owned(),
            presence: match status.rsplit(' ').next() {
                Some("installed") => Presence::Installed,
                Some("not-installed" | "config-files" | "") | None => Presence::Absent,
                Some(_) => Presence::Partial,
            },
            depends: [field("Pre-Depends"), field("Depends")].join(","),
            provides: field("Provides"),
        })
    }

    pub fn provides(&self, name: &str) -> bool {
        self.provides.split(',').any(|item| item.trim().split([' ', '(']).next() == Some(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_configured_package_counts_as_installed() {
        let status = "Package: a\nStatus: hold ok installed\nConffiles:\n /etc/a 0\nDescription: x\n Package: z\n\n\
                      Package: b\nStatus: deinstall ok config-files\n\n\
                      Package: c\nStatus: install reinstreq half-installed\n\n\
                      Package: d\nStatus: install ok unpacked\n";
        let found = status.split("\n\n").filter_map(Package::parse);
        let found: Vec<_> = found.map(|it| format!("{} {:?}", it.name, it.presence)).collect();
        assert_eq!(found, ["a Installed", "b Absent", "c Partial", "d Partial"]);
    }
}
