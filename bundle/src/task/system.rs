//! What the modules for packages, services and accounts do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Attributes, Content, is_default};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SystemOperation {
    Apt(Apt),
    Dnf(Dnf),
    /// The one that suits the machine.
    AptOrDnf(Apt, Dnf),
    AptRepository(AptRepository),
    AptKey(AptKey),
    DpkgSelection(DpkgSelection),
    YumRepository(YumRepository),
    Unit(Unit),
    User(User),
    Group(Group),
}

/// Declares structs whose fields are left out of the manifest while they have their default.
macro_rules! sparse_structs {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* #[serde(skip_serializing_if = "is_default")] pub $field: $type,)*
        }
    )*};
}

sparse_structs! {
    /// A package or key that is on the machine, or that the bundle carries.
    InputFile {
        /// The absolute path on the machine, or else a name for `content`.
        name: String,
        content: Option<Content>,
    }

    Apt {
        state: PackageState,
        /// `NAME`, `NAME=VERSION` or `NAME>=VERSION`, with the wildcards `*` and `?`.
        names: Vec<String>,
        deb: Option<InputFile>,
        /// A command of apt-get that takes no names, such as `dist-upgrade`.
        command: Option<String>,
        /// For apt-get.
        options: Vec<String>,
        /// Asks for package lists that are at most this many seconds old.
        refresh_after: Option<u64>,
        /// Whether the run goes on if that refresh is left to a later step and fails there.
        refresh_may_fail: bool,
    }

    Dnf {
        state: PackageState,
        /// As dnf takes them. `*` alone, with `latest`, means every installed package.
        names: Vec<String>,
        files: Vec<InputFile>,
        allow_downgrade: bool,
        /// For dnf.
        options: Vec<String>,
    }

    AptRepository {
        /// Without a comment, and with single spaces.
        line: String,
        absent: bool,
        /// The file that gets the line if no list has it.
        path: String,
        attributes: Attributes,
        /// Whether a change is followed by a refresh, and taken back if that fails.
        refresh: bool,
    }

    AptKey {
        /// The last 8 or 16 digits of the fingerprint. Unset: that of the first key in `file`.
        id: Option<String>,
        file: Option<InputFile>,
        absent: bool,
        keyring: Option<String>,
    }

    DpkgSelection {
        name: String,
        selection: String,
    }

    YumRepository {
        path: String,
        id: String,
        /// Empty: the repository must be absent.
        settings: BTreeMap<String, String>,
        attributes: Attributes,
    }

    /// What is unset stays as it is.
    Unit {
        daemon_reload: bool,
        daemon_reexec: bool,
        name: Option<String>,
        masked: Option<bool>,
        enabled: Option<bool>,
        state: Option<UnitState>,
        no_block: bool,
    }

    /// What is unset stays as it is, or takes useradd's default.
    User {
        name: String,
        absent: bool,
        uid: Option<u32>,
        non_unique: bool,
        group: Option<String>,
        groups: Option<Vec<String>>,
        /// Whether the user also stays in other groups.
        append: bool,
        comment: Option<String>,
        home: Option<String>,
        create_home: bool,
        move_home: bool,
        shell: Option<String>,
        /// A hash.
        password: Option<String>,
        /// Whether only a new user gets `password`.
        keep_password: bool,
        password_lock: Option<bool>,
        system: bool,
        /// Whether removing the user also removes the home folder.
        remove_home: bool,
        force: bool,
    }

    Group {
        name: String,
        absent: bool,
        gid: Option<u32>,
        non_unique: bool,
        system: bool,
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackageState {
    #[default]
    Present,
    Latest,
    Absent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UnitState {
    Started,
    Stopped,
    Restarted,
    Reloaded,
}

impl SystemOperation {
    /// The files that the operation names and writes.
    pub fn paths(&self) -> Vec<&str> {
        match self {
            Self::AptRepository(AptRepository { path, .. })
            | Self::YumRepository(YumRepository { path, .. })
            | Self::AptKey(AptKey { keyring: Some(path), .. }) => vec![path],
            _ => Vec::new(),
        }
    }

    /// Every file that the operation carries, with its name.
    pub(crate) fn contents(&self) -> Vec<(String, &Content)> {
        let files = match self {
            Self::Apt(Apt { deb: file, .. }) | Self::AptKey(AptKey { file, .. }) => file.as_slice(),
            Self::Dnf(dnf) | Self::AptOrDnf(_, dnf) => &dnf.files,
            Self::AptRepository(_) | Self::DpkgSelection(_) | Self::YumRepository(_) => &[],
            Self::Unit(_) | Self::User(_) | Self::Group(_) => &[],
        };
        files.iter().filter_map(|file| Some((file.name.clone(), file.content.as_ref()?))).collect()
    }

    /// The same files as [`Self::contents`].
    pub(crate) fn contents_mut(&mut self) -> Vec<&mut Content> {
        let files = match self {
            Self::Apt(Apt { deb: file, .. }) | Self::AptKey(AptKey { file, .. }) => {
                file.as_mut_slice()
            }
            Self::Dnf(dnf) | Self::AptOrDnf(_, dnf) => &mut dnf.files,
            Self::AptRepository(_) | Self::DpkgSelection(_) | Self::YumRepository(_) => &mut [],
            Self::Unit(_) | Self::User(_) | Self::Group(_) => &mut [],
        };
        files.iter_mut().filter_map(|file| file.content.as_mut()).collect()
    }

    /// Those that the operation installs from repositories.
    pub(crate) fn packages(&self) -> Vec<&str> {
        match self {
            Self::Apt(Apt { state, names, .. })
            | Self::AptOrDnf(Apt { state, names, .. }, _)
            | Self::Dnf(Dnf { state, names, .. })
                if *state != PackageState::Absent =>
            {
                names.iter().map(String::as_str).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Those of the repositories that the operation adds, and of their keys.
    pub(crate) fn urls(&self) -> Vec<&str> {
        let texts = match self {
            Self::AptRepository(it) if !it.absent => vec![&it.line],
            Self::YumRepository(it) => ["baseurl", "metalink", "mirrorlist", "gpgkey"]
                .iter()
                .filter_map(|name| it.settings.get(*name))
                .collect(),
            _ => Vec::new(),
        };
        let words = texts.into_iter().flat_map(|text| text.split_whitespace());
        words.filter(|word| word.contains("://")).collect()
    }
}
