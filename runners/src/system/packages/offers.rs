//! What apt's repositories offer.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::Result;

use crate::system::packages::dpkg::Package;
use crate::system::packages::{apt, refresh, versions};
use crate::{StepContext, disk};

/// The packages in the lists that have a name which fits `pattern`, or that provide `pattern`.
pub fn listed(step: &StepContext, pattern: &str) -> Result<Vec<Package>> {
    let architecture = step.machine.arch.to_string();
    let mut found = Vec::new();
    let mut scan = |list: &mut dyn BufRead| {
        let (mut paragraph, mut line, mut is_wanted) = (String::new(), Vec::new(), false);
        loop {
            line.clear();
            let is_end = list.read_until(b'\n', &mut line)? == 0;
            if is_end || line == b"\n" {
                let package = is_wanted.then(|| Package::parse(&paragraph)).flatten();
                found.extend(package.filter(|it| {
                    (it.architecture == "all" || it.architecture == architecture)
                        && (versions::matches(pattern, &it.name) || it.provides(pattern))
                }));
                (is_wanted, _) = (false, paragraph.clear());
            } else if matches!(line[0], b'P' | b'V' | b'A') || is_wanted && line[0] == b'D' {
                let text = String::from_utf8_lossy(&line);
                is_wanted |= match text.strip_prefix("Package: ") {
                    Some(name) => versions::matches(pattern, name.trim_end()),
                    None => text.starts_with("Provides:") && text.contains(pattern),
                };
                paragraph += &text;
            }
            if is_end {
                return anyhow::Ok(());
            }
        }
    };
    for list in disk::entries(refresh::lists_folder(step)) {
        match list.to_string_lossy().rsplit_once("_Packages") {
            Some((_, "")) => scan(&mut BufReader::with_capacity(1 << 16, File::open(&list)?))?,
            // Container images have apt keep its lists compressed.
            Some((_, ".lz4" | ".gz" | ".xz" | ".zst")) => {
                let unpack = apt::unattended("/usr/lib/apt/apt-helper").arg("cat-file").arg(&list);
                scan(&mut &step.supervisor.run_checked(&unpack.captured())?.stdout[..])?;
            }
            _ => {}
        }
    }
    Ok(found)
}

/// The versions of one package, as apt ranks them.
#[derive(Debug, Default, PartialEq)]
pub struct Policy {
    /// The one that apt would install.
    pub candidate: Option<String>,
    /// The newest comes first. A name that is only provided by other packages has none.
    pub versions: Vec<String>,
}

impl Policy {
    /// `options` are those of the task, of which only the release counts here.
    pub fn of(step: &StepContext, name: &str, options: &[String]) -> Result<Self> {
        let release = options.iter().filter(|option| option.starts_with("--target-release="));
        let query = apt::unattended("apt-cache").args(["policy", "-oAPT::Cmd::Pattern-Only=true"]);
        let query = query.args(release).args(["--", name]).captured();
        Ok(Self::parse(&step.supervisor.run_checked(&query)?.stdout_text(), name))
    }

    /// An old apt takes an unknown name for a regular expression, and shows other packages.
    fn parse(output: &str, name: &str) -> Self {
        let lines = output.lines().skip_while(|line| line.strip_suffix(':') != Some(name)).skip(1);
        let mut policy = Self::default();
        for line in lines.take_while(|line| line.starts_with(' ')) {
            if let Some(version) = line.strip_prefix("  Candidate: ").filter(|it| *it != "(none)") {
                policy.candidate = Some(version.to_owned());
            } else if let Some(row) = line.strip_prefix(" *** ").or(line.strip_prefix("     ")) {
                let version = row.split(' ').next().filter(|version| !version.is_empty());
                policy.versions.extend(version.map(str::to_owned));
            }
        }
        policy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_packages_policy_is_read() {
        let output = "a.b-doc:\n  Candidate: 9\na.b:\n  Installed: 1\n  Candidate: 2\n  Version table:\n     \
                      2 500\n        500 http://m ./ Packages\n *** 1 100\n        100 /status\nc:\n     3 1\n";
        let (candidate, versions) = (Some("2".to_owned()), vec!["2".to_owned(), "1".to_owned()]);
        assert_eq!(Policy::parse(output, "a.b"), Policy { candidate, versions });
        assert_eq!(Policy::parse(output, "b"), Policy::default());
    }
}
