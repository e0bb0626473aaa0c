//! A package, as its file's name tells it and as a package URL names it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::Regex;
use serde::Serialize;

const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Deb,
    Rpm,
    Pypi,
    Conda,
    Git,
    /// Any other file.
    File,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Package {
    pub kind: Kind,
    /// A git repository's is its URL.
    pub name: String,
    /// It has the epoch where that is known. A file has no version.
    pub version: String,
    pub qualifiers: BTreeMap<&'static str, String>,
}

/// Each tool fixes the form of its files' names. A group that is no name or version is a qualifier.
static FILE_NAMES: LazyLock<[(Kind, Regex); 5]> = LazyLock::new(|| {
    let patterns = [
        // Google's repositories add a hash.
        (
            Kind::Deb,
            r"/(?<name>[a-z0-9][a-z0-9+.-]+)_(?<version>\d[^_/]*)_(?<arch>[a-z0-9-]+)(_[0-9a-f]+)?\.deb$",
        ),
        (
            Kind::Rpm,
            r"/([0-9a-f]{32,}-)?(?<name>[^/]+)-(?<version>[^-/]+-[^-/]+)\.(?<arch>noarch|x86_64|aarch64|i686|src)\.rpm$",
        ),
        (Kind::Pypi, r"/(?<file_name>(?<name>[\w.]+)-(?<version>\d[^-/]*)(-[^-/]+){3,4}\.whl)$"),
        (
            Kind::Conda,
            r"/(?<channel>[^/]+)/(?<subdir>noarch|linux-\w+)/(?<name>[^/]+)-(?<version>[^-/]+)-(?<build>[^-/]+)\.(?<type>conda|tar\.bz2)$",
        ),
        (
            Kind::Pypi,
            r"//files\.pythonhosted\.org/.*/(?<file_name>(?<name>[^/]+)-(?<version>\d[^-/]*)\.(tar\.gz|zip))$",
        ),
    ];
    patterns.map(|(kind, pattern)| (kind, Regex::new(pattern).expect("a fixed pattern")))
});

impl Kind {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

impl Package {
    pub fn new(kind: Kind, name: &str, version: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            version: version.to_owned(),
            qualifiers: BTreeMap::new(),
        }
    }

    /// `place` is a URL without a query, or an absolute path.
    pub fn of_file(place: &str) -> Self {
        let place = percent_decode_str(place).decode_utf8_lossy();
        let found =
            FILE_NAMES.iter().find_map(|(kind, pattern)| Some((*kind, pattern.captures(&place)?)));
        let Some((kind, parts)) = found else {
            let name = place.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            return Self::new(Kind::File, name, "");
        };
        let mut package = Self::new(kind, &parts["name"], &parts["version"]);
        for qualifier in ["arch", "build", "channel", "file_name", "subdir", "type"] {
            package
                .qualifiers
                .extend(parts.name(qualifier).map(|value| (qualifier, value.as_str().to_owned())));
        }
        if kind == Kind::Pypi {
            package.name = package.name.to_lowercase().replace(['_', '.'], "-");
        }
        package
    }

    /// A file's name has no epoch.
    pub fn version_without_epoch(&self) -> &str {
        self.version.split_once(':').map_or(&self.version, |(_, rest)| rest)
    }

    /// With the build, which is what changes when conda patches a package.
    pub fn shown_version(&self) -> String {
        let version = self.version.strip_prefix("0:").unwrap_or(&self.version);
        self.qualifiers
            .get("build")
            .map_or(version.to_owned(), |build| format!("{version} ({build})"))
    }

    /// `system` is the `ID` and `VERSION_ID` of the machine that gets it, where those are known.
    pub fn url(&self, system: Option<(&str, &str)>) -> String {
        let encode = |text: &str| utf8_percent_encode(text, ENCODED).to_string();
        let mut qualifiers = self.qualifiers.clone();
        let mut version = self.version.as_str();
        let name = encode(&self.name);
        let path = match self.kind {
            Kind::Deb | Kind::Rpm => {
                if let (Kind::Rpm, Some((epoch, rest))) = (self.kind, version.split_once(':')) {
                    qualifiers.extend((epoch != "0").then(|| ("epoch", epoch.to_owned())));
                    version = rest;
                }
                qualifiers
                    .extend(system.map(|(os, release)| ("distro", format!("{os}-{release}"))));
                let vendor = system.map_or("unknown", |(os, _)| os);
                format!("{}/{}/{name}", self.kind.name(), encode(vendor))
            }
            Kind::Pypi | Kind::Conda => format!("{}/{name}", self.kind.name()),
            Kind::File => format!("generic/{name}"),
            Kind::Git => {
                let repository = self.name.trim_end_matches(".git");
                let on_github = repository
                    .strip_prefix("https://github.com/")
                    .and_then(|path| path.split_once('/'));
                if let Some((owner, name)) = on_github {
                    format!(
                        "github/{}/{}",
                        encode(&owner.to_lowercase()),
                        encode(&name.to_lowercase())
                    )
                } else {
                    qualifiers.insert("vcs_url", format!("git+{}@{version}", self.name));
                    format!("generic/{}", encode(repository.rsplit('/').next().unwrap_or_default()))
                }
            }
        };
        let mut url = format!("pkg:{path}");
        if !version.is_empty() {
            url += &format!("@{}", encode(version));
        }
        for (position, (key, value)) in qualifiers.iter().enumerate() {
            url += &format!("{}{key}={}", if position == 0 { '?' } else { '&' }, encode(value));
        }
        url
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_s_name_gives_its_package_url() {
        for (place, expected) in [
            (
                "http://x.test/pool/g/g%2b%2b_12.2.0-3%2bb1_amd64.deb",
                "deb/os/g%2B%2B@12.2.0-3%2Bb1?arch=amd64&distro=os-9",
            ),
            (
                "http://x.test/pool/google-cloud-cli_455.0.0-0_all_0a1b2c.deb",
                "deb/os/google-cloud-cli@455.0.0-0?arch=all&distro=os-9",
            ),
            ("/opt/vim_2%3a9.0-1_arm64.deb", "deb/os/vim@2:9.0-1?arch=arm64&distro=os-9"),
            (
                "https://x.test/Packages/o/open-mpi-4.1.1-7.el9.x86_64.rpm",
                "rpm/os/open-mpi@4.1.1-7.el9?arch=x86_64&distro=os-9",
            ),
            (
                "https://x.test/Ruamel.yaml_c-0.2-py3-none-any.whl",
                "pypi/ruamel-yaml-c@0.2?file_name=Ruamel.yaml_c-0.2-py3-none-any.whl",
            ),
            (
                "https://x.test/t-2.1%2Bcu12-1-cp311-abi3-linux_x86_64.whl",
                "pypi/t@2.1%2Bcu12?file_name=t-2.1%2Bcu12-1-cp311-abi3-linux_x86_64.whl",
            ),
            (
                "https://files.pythonhosted.org/packages/ab/my-tool-1.0.tar.gz",
                "pypi/my-tool@1.0?file_name=my-tool-1.0.tar.gz",
            ),
            (
                "https://x.test/forge/linux-64/lib-z-1.3-h4a_2.conda",
                "conda/lib-z@1.3?build=h4a_2&channel=forge&subdir=linux-64&type=conda",
            ),
            ("https://x.test/openmpi-4.1-1.tar.bz2", "generic/openmpi-4.1-1.tar.bz2"),
            (
                "https://x.test/t-1-py3-none-any.whl.metadata",
                "generic/t-1-py3-none-any.whl.metadata",
            ),
            ("https://x.test/epel-release-latest-9.deb", "generic/epel-release-latest-9.deb"),
            ("https://x.test/", "generic/x.test"),
        ] {
            assert_eq!(Package::of_file(place).url(Some(("os", "9"))), format!("pkg:{expected}"));
        }
    }

    #[test]
    fn epochs_and_repositories_follow_their_types() {
        let url = |kind, name, version| Package::new(kind, name, version).url(None);
        assert_eq!(url(Kind::Rpm, "a", "0:1-2"), "pkg:rpm/unknown/a@1-2");
        assert_eq!(url(Kind::Rpm, "a", "3:1-2"), "pkg:rpm/unknown/a@1-2?epoch=3");
        assert_eq!(
            url(Kind::Git, "https://github.com/Org/Tool.git", "ab"),
            "pkg:github/org/tool@ab"
        );
        assert_eq!(
            url(Kind::Git, "https://x.test/t.git", "ab"),
            "pkg:generic/t@ab?vcs_url=git%2Bhttps:%2F%2Fx.test%2Ft.git%40ab"
        );
    }
}
