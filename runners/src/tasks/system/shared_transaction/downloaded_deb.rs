//! The fields, scripts and files of a package in apt's cache.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use crate::packages::apt;
use crate::packages::dpkg::Package;
use crate::{StepContext, disk};

const INSTALLATION_SCRIPTS: [&str; 3] = ["config", "preinst", "postinst"];
/// Listing a package unpacks all of it, so the files of a larger one are taken from its `md5sums`.
const LISTED_BYTES: u64 = 1 << 20;

pub struct DownloadedDeb {
    pub package: Package,
    pub has_script: bool,
    /// Absolute paths, without the folders.
    pub files: Vec<String>,
    control: String,
}

impl DownloadedDeb {
    pub fn read(file: &Path, step: &StepContext) -> Result<Self> {
        let ask = |option| {
            let program = apt::unattended("dpkg-deb").arg(option).arg(file);
            step.supervisor.run_checked(&program.captured())
        };
        let mut members = HashMap::new();
        for member in tar::Archive::new(&ask("--ctrl-tarfile")?.stdout[..]).entries()? {
            let (mut member, mut bytes) = (member?, Vec::new());
            member.read_to_end(&mut bytes)?;
            let name = member.path()?.file_name().unwrap_or_default().display().to_string();
            members.insert(name, String::from_utf8_lossy(&bytes).into_owned());
        }
        let member = |name| members.get(name).map_or("", String::as_str);
        let files = match member("md5sums") {
            sums if !sums.is_empty() && file.metadata()?.len() > LISTED_BYTES => {
                summed_files(sums, member("conffiles"))
            }
            _ => listed_files(&ask("--contents")?.stdout_text()),
        };
        // A field may go on in the lines below it.
        let control = member("control").replace("\n ", " ");
        let package = Package::parse(&control).context("a package has no name")?;
        let has_script = INSTALLATION_SCRIPTS.iter().any(|script| members.contains_key(*script));
        Ok(Self { package, has_script, files, control })
    }

    pub fn field(&self, name: &str) -> &str {
        let value = self.control.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_default().trim()
    }
}

/// The files that two of the packages have, or one of them and an installed package.
pub fn contested_files<'a>(debs: &'a [DownloadedDeb], step: &StepContext) -> HashSet<&'a str> {
    let (mut new, mut contested) = (HashSet::new(), HashSet::new());
    for deb in debs {
        let files: HashSet<_> = deb.files.iter().map(String::as_str).collect();
        contested.extend(files.into_iter().filter(|file| !new.insert(*file)));
    }
    let lists = disk::entries(step.machine.path("/var/lib/dpkg/info"));
    for list in lists.filter(|file| file.extension().is_some_and(|it| it == "list")) {
        let list = disk::read_text(list).unwrap_or_default();
        contested.extend(list.lines().filter_map(|file| new.get(file)));
    }
    contested
}

fn summed_files(sums: &str, config_files: &str) -> Vec<String> {
    let summed = sums.lines().filter_map(|line| Some(format!("/{}", line.split_once("  ")?.1)));
    summed.chain(config_files.lines().map(str::to_owned)).collect()
}

/// `listing` is what `tar --list --verbose` prints.
fn listed_files(listing: &str) -> Vec<String> {
    let path = |line: &str| {
        let (_, path) = line.split_once(':')?.1.split_once(' ')?;
        let path = path.split(" -> ").next()?.split(" link to ").next()?;
        Some(format!("/{}", path.trim_start_matches("./")))
    };
    listing.lines().filter(|line| !line.starts_with('d')).filter_map(path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_lists_of_files_give_absolute_paths() {
        let listing = "drwxr-xr-x root/root 0 2023-01-02 03:04 ./etc/\n\
                       -rw-r--r-- root/root 5 2023-01-02 03:04 ./usr/a b\n\
                       lrwxrwxrwx root/root 0 2023-01-02 03:04 etc/c -> d\n";
        assert_eq!(listed_files(listing), ["/usr/a b", "/etc/c"]);
        assert_eq!(summed_files("0123  usr/a b\n", "/etc/c\n"), ["/usr/a b", "/etc/c"]);
    }
}
