//! Which operating system and processor this is.

use std::fs;

use bootpack_bundle::{Arch, OsFamily};

#[derive(Debug, Clone)]
pub struct Machine {
    pub arch: Arch,
    os_release: String,
}

impl Machine {
    pub fn detect() -> Self {
        let text = fs::read_to_string("/etc/os-release")
            .or_else(|_| fs::read_to_string("/usr/lib/os-release"))
            .unwrap_or_default();
        Self::new(if cfg!(target_arch = "aarch64") { Arch::Arm64 } else { Arch::Amd64 }, &text)
    }

    pub fn new(arch: Arch, os_release: &str) -> Self {
        Self { arch, os_release: os_release.to_owned() }
    }

    /// A field of os-release, such as `VERSION_CODENAME`.
    pub fn os_release(&self, field: &str) -> Option<&str> {
        let mut fields = self.os_release.lines().filter_map(|line| line.trim().split_once('='));
        let (_, value) = fields.rfind(|(name, _)| *name == field)?;
        Some(value.trim_matches(['"', '\'']))
    }

    /// Such as `rocky`.
    pub fn os_id(&self) -> &str {
        self.os_release("ID").unwrap_or("linux")
    }

    /// Such as `8.10`; empty on a rolling release.
    pub fn os_version(&self) -> &str {
        self.os_release("VERSION_ID").unwrap_or_default()
    }

    pub fn os_family(&self) -> Option<OsFamily> {
        let kin = self.os_release("ID_LIKE").unwrap_or_default().split_whitespace();
        [self.os_id()].into_iter().chain(kin).find_map(|id| match id {
            "debian" | "ubuntu" => Some(OsFamily::Debian),
            "rhel" | "centos" | "fedora" | "rocky" | "almalinux" => Some(OsFamily::Rhel),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn family_comes_from_the_id_or_its_kin() {
        let family = |text| Machine::new(Arch::Amd64, text).os_family();
        assert_eq!(family("ID=ubuntu\n"), Some(OsFamily::Debian));
        assert_eq!(family("ID=\"ol\"\nID_LIKE='other fedora'\n"), Some(OsFamily::Rhel));
        assert_eq!(family("#ID=debian\nID=sles\n"), None);
    }
}
