//! What an auditor should look at first. These are patterns, not proof: a script can hide from them.

use std::sync::LazyLock;

use bootpack_bundle::Step;
use regex::Regex;
use serde::Serialize;

use super::commands::{self, Effect, with_ascii_words};
use super::step_kinds::GivenMode;
use crate::text::is_deceptive;

/// Of one kind in one text.
const MOST_FINDINGS: usize = 100;
/// In lines.
const LONGEST_COMMAND: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Credential,
    PublicBucket,
    PipedDownload,
    NestedToolkitScript,
    WorldWritableDockerSocket,
    HostKeysUnchecked,
    HiddenCharacters,
    PasswordlessSudo,
    WeakSshLogin,
    SetId,
    WorldWritable,
    ChecksTurnedOff,
    PrivateReply,
    Download,
    PackageInstall,
    NestedBundle,
    NotSearched,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[value(alias = "low")]
    Note,
    #[value(alias = "medium")]
    Warning,
    #[value(alias = "high")]
    Error,
}

impl Kind {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    pub fn title_and_why(self) -> (&'static str, &'static str) {
        match self {
            Self::Credential => (
                "Credential in the bundle",
                "Everyone who can read the bucket has it. Secret Manager keeps it out.",
            ),
            Self::PipedDownload => (
                "Download piped to a shell, or run at once",
                "Whatever that server sends runs as root, and the signature does not cover it.",
            ),
            Self::NestedToolkitScript => (
                "Nested Cluster Toolkit script",
                "It downloads more files and runs them as root without verifying them.",
            ),
            Self::WorldWritableDockerSocket => {
                ("World-writable Docker socket", "Every user of the node can become root.")
            }
            Self::HostKeysUnchecked => (
                "SSH host keys unchecked",
                "A machine that poses as one of these hosts is not noticed.",
            ),
            Self::HiddenCharacters => (
                "Control or invisible characters",
                "Other viewers may show this text differently from how it runs.",
            ),
            Self::PasswordlessSudo => (
                "sudo without a password",
                "Whoever it names can act as root, or as another user, unasked.",
            ),
            Self::WeakSshLogin => (
                "SSH login made easier",
                "It lets root log in with a password, or accounts with none.",
            ),
            Self::SetId => {
                ("Setuid or setgid file", "Whoever runs it gets the rights of its owner or group.")
            }
            Self::WorldWritable => (
                "World-writable file or folder",
                "Every user of the node can change what is there.",
            ),
            Self::ChecksTurnedOff => (
                "Certificate or signature checks turned off",
                "Anyone on the way can replace what is fetched.",
            ),
            Self::PrivateReply => (
                "Recorded reply to a request with credentials",
                "Everyone who can read the bucket has it. A host in `live_hosts` is not recorded.",
            ),
            Self::Download => ("Download", "The signature does not cover what is fetched."),
            Self::PackageInstall => (
                "Package installation by a script or a task",
                "The signature does not cover the packages, whose own scripts run as root.",
            ),
            Self::PublicBucket => {
                ("Public bucket", "Anyone can read every script, file and proxy password in it.")
            }
            Self::NestedBundle => (
                "Runs another bundle",
                "Its steps are in this report only where the stub is a whole file.",
            ),
            Self::NotSearched => ("Not searched", "No finding could be raised for it."),
        }
    }

    fn level(self) -> Level {
        match self {
            Self::Credential
            | Self::PublicBucket
            | Self::NotSearched
            | Self::PipedDownload
            | Self::NestedToolkitScript
            | Self::WorldWritableDockerSocket
            | Self::HiddenCharacters
            | Self::ChecksTurnedOff => Level::Error,
            Self::HostKeysUnchecked
            | Self::PasswordlessSudo
            | Self::WeakSshLogin
            | Self::SetId
            | Self::WorldWritable
            | Self::PrivateReply
            | Self::Download => Level::Warning,
            Self::PackageInstall | Self::NestedBundle => Level::Note,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub level: Level,
    /// The spec's reason for accepting it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    pub title: &'static str,
    pub why: &'static str,
    /// None for the bundle's own settings.
    pub step: Option<String>,
    /// The setting's name, where there is no step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setting: Option<String>,
    /// None for a step's arguments, environment and the like.
    pub file: Option<String>,
    /// The match itself is left out, as it may be a credential.
    pub line: Option<usize>,
    /// Where its task starts, in a compiled playbook.
    #[serde(skip)]
    pub task_line: Option<usize>,
    /// The text of the command or task, where the finding is about a fetch.
    #[serde(skip)]
    pub command: String,
}

impl Finding {
    /// Its step's id, or its setting's name.
    fn owner(&self) -> &str {
        self.step.as_deref().or(self.setting.as_deref()).unwrap_or_default()
    }

    pub fn place(&self) -> String {
        let mut place = self.owner().to_owned();
        if let Some(file) = self.file.as_ref().filter(|file| !place.ends_with(*file)) {
            place += &format!(", {file}");
        }
        place + &self.line.map(|line| format!(", line {line}")).unwrap_or_default()
    }

    /// Why it matters, or why the spec accepts it.
    pub fn comment(&self) -> String {
        self.accepted.as_ref().map_or(self.why.to_owned(), |reason| format!("Accepted: {reason}"))
    }

    /// Whether `entry` of `accepted_findings`, which is `KIND` or `KIND in STEP`, means this one.
    pub fn is_meant_by(&self, entry: &str) -> bool {
        let (kind, step) =
            entry.split_once(" in ").map_or((entry, None), |(kind, step)| (kind, Some(step)));
        let own = self.owner();
        let runner = own.strip_prefix(Step::RUNNER_PREFIX).unwrap_or(own);
        let is_here =
            |step: &str| own == step || runner == step || runner.starts_with(&format!("{step}#"));
        kind.trim() == self.kind.name() && step.is_none_or(|step| is_here(step.trim()))
    }

    /// Whether this marks the stub of another bundle, in that step.
    pub fn is_stub_of(&self, step: &str) -> bool {
        self.kind == Kind::NestedBundle && self.step.as_deref() == Some(step)
    }

    pub fn new(kind: Kind, step: &str, file: Option<&str>, line: Option<usize>) -> Self {
        Self { step: Some(step.into()), file: file.map(Into::into), line, ..Self::anywhere(kind) }
    }

    pub fn of_setting(kind: Kind, name: &str) -> Self {
        Self { setting: Some(name.into()), ..Self::anywhere(kind) }
    }

    pub fn unread(why: Unread, step: &str, file: Option<&str>) -> Self {
        Self::new(Kind::NotSearched, step, file, None).because(why)
    }

    pub fn because(self, why: Unread) -> Self {
        let (level, why) = why.level_and_sentence();
        Self { level, why, ..self }
    }

    fn anywhere(kind: Kind) -> Self {
        let (title, why) = kind.title_and_why();
        Self {
            kind,
            level: kind.level(),
            accepted: None,
            title,
            why,
            step: None,
            setting: None,
            file: None,
            line: None,
            task_line: None,
            command: String::new(),
        }
    }
}

/// Why something was not searched.
#[derive(Clone, Copy)]
pub enum Unread {
    Forbidden,
    Program,
    LargeData,
    Placeholder,
    OpenWord,
    NestedBundle,
}

impl Unread {
    fn level_and_sentence(self) -> (Level, &'static str) {
        match self {
            Self::Forbidden => (Level::Error, "It is in a bucket that you may not read."),
            Self::Program => (Level::Error, "It is run, and all or part of it is not text."),
            Self::LargeData => (Level::Warning, "It is binary data of over 16 MiB."),
            Self::Placeholder => (Level::Error, "It is not known yet, so it could do anything."),
            Self::OpenWord => (Level::Warning, "A value in it is not known yet."),
            Self::NestedBundle => (Level::Error, "The bundle that it runs was not inspected."),
        }
    }
}

static PATTERNS: LazyLock<Vec<(Kind, Regex)>> = LazyLock::new(|| {
    let shell = r"(\S*/)?(sh|bash|dash|zsh|ksh|python[0-9.]*|perl|ruby)";
    let download = r"(curl|wget|gsutil\s+cat|gcloud\s+storage\s+cat)\b";
    let sets_mode = r#"(\bchmod\s+(-\S+\s+)*|\b(install|mkdir)\s([^\n;|&]*\s)?(-[a-zA-Z]*m\s*|--mode[= ])|\bmode:[ \t]*)["']?"#;
    let ansible_task = r"(?m)^[ \t]*(- )?((ansible|community)\.\w+\.)?";
    let patterns = [
        (Kind::Credential, crate::store::publish::PRIVATE_KEY_PATTERN.to_owned()),
        (
            Kind::Credential,
            [
                r"://[^\s/:@]+:[^\s/@$*{][^\s/@]*@",
                r"\b(AKIA[0-9A-Z]{16}|AIza[\w-]{35}|ya29\.[\w-]{20,}|gh[pousr]_\w{36}|github_pat_\w{22,})",
                r"\b(hf_[A-Za-z0-9]{30,}|nvapi-[\w-]{30,}|xox[abprs]-[\w-]{10,}|glpat-[\w-]{20,})",
                r#"(?im:(password|passwd|pass|secret|api_?key|token)["']?[ \t]*[=:][ \t]*["']?[^\s"'$/{(<`][^\s"'(]{7,}(["']|\s|$))"#,
            ]
            .join("|"),
        ),
        (
            Kind::PipedDownload,
            format!(
                r#"(?m)\b{download}(.|\\\n)*?[^|]\|\s*(\\\n\s*)?((sudo|env|-\S+|\w+=\S*)\s+)*{shell}(\s|$|[;"')])|\b({shell}|source|eval)\s+(-\S+\s+)*["']?(<\(|\$\(|`)\s*{download}"#
            ),
        ),
        (Kind::PipedDownload, r"(?m)^[^#\n]*\bansible-pull\s+(-|\\\n|[\x22']?\$)".to_owned()),
        (Kind::NestedToolkitScript, r"stdlib::(runner|get_from_bucket|load_runners)".to_owned()),
        (
            Kind::WorldWritableDockerSocket,
            r"SocketMode\s*=\s*0?[0-7][0-7][2367]\b|chmod\s+(0?[0-7][0-7][2367]|[ao]*\+r?w\S*)\s+\S*docker\.sock".to_owned(),
        ),
        (Kind::HostKeysUnchecked, r"(?i)StrictHostKeyChecking[\s=]+(no|off|false)\b|host_key_checking\s*=\s*false".to_owned()),
        (Kind::PasswordlessSudo, r"(?m)^(?:[^#\n]|[ \t]*#\d).*?(NOPASSWD\s*:|!authenticate\b)|^NOPASSWD\s*:|nopassword:\s*(true|yes)".to_owned()),
        (Kind::WeakSshLogin, r"(?im)^[^#\n]*(?:\S#.*)?\b(PermitRootLogin|PermitEmptyPasswords)[ \t=]+yes\b".to_owned()),
        (Kind::SetId, format!(r"{sets_mode}(0?[2-7][0-7]{{3}}\b|(\S+,)?[ugoa]*[+=][rwxX]*s)")),
        (Kind::WorldWritable, format!(r"{sets_mode}(0?[0246]?[0-7][0-7][2367]\b|(\S+,)?[ug]*[ao][ugo]*[+=][rxX]*w[rxX]*(\W|$))")),
        (
            Kind::ChecksTurnedOff,
            [
                r"\bcurl\s([^\n;|&]*\s)?(-[a-zA-Z]*k[a-zA-Z]*|--insecure)(\s|$)",
                r"--(no-check-certificate|nogpgcheck|allow-unauthenticated|trusted-host|nosignature|force-yes|allow-insecure-repositories|ignore-certs)\b",
                r"(?i:\b(gpgcheck|sslverify|validate_certs)[ \t]*[=:][ \t]*(0|no|false)\b|\btrusted=yes\b|\b(disable_gpg_check|allow[_-]?unauthenticated|GIT_SSL_NO_VERIFY)[ \t]*[=:][ \t]*(yes|true|1)\b)",
            ]
            .join("|"),
        ),
        (Kind::Download, format!(r"{ansible_task}(get_url|git|subversion|uri|ansible_galaxy_install):")),
        (Kind::PackageInstall, format!(r"{ansible_task}(apt|dnf|yum|package|pip):")),
        (Kind::NestedBundle, r"(?m)^[ \t]*# bootpack startup script".to_owned()),
    ];
    patterns.map(|(kind, pattern)| (kind, with_ascii_words(&pattern))).into()
});

/// What one text holds.
pub struct Matches<'a> {
    /// Each kind that occurs, with each line where it does.
    pub found: Vec<(Kind, usize)>,
    /// Those that its commands install.
    pub packages: Vec<&'a str>,
}

pub fn search(text: &str) -> Matches<'_> {
    let mut found = Vec::new();
    let mut piped = Vec::new();
    for (kind, pattern) in PATTERNS.iter() {
        for place in pattern.find_iter(text).take(MOST_FINDINGS) {
            found.push((*kind, place.start()));
            piped.extend((*kind == Kind::PipedDownload).then(|| place.range()));
        }
    }
    let hidden = text.char_indices().filter(|&(at, c)| {
        is_deceptive(c) && !matches!(c, '\t' | '\n') && !text[at..].starts_with("\r\n")
    });
    // One is enough, since a file with any of them can have thousands.
    found.extend(hidden.take(1).map(|(at, _)| (Kind::HiddenCharacters, at)));
    let mut packages = Vec::new();
    for (at, effect) in commands::effects(text) {
        match effect {
            Effect::Download if piped.iter().any(|range| range.contains(&at)) => {}
            Effect::Download => found.push((Kind::Download, at)),
            Effect::Install(names) => {
                found.push((Kind::PackageInstall, at));
                packages.extend(names);
            }
        }
    }

    let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    found.iter_mut().for_each(|(_, at)| *at = line_ends.partition_point(|end| end < at) + 1);
    found.sort();
    found.dedup();
    let kinds = found.chunk_by(|a, b| a.0 == b.0);
    Matches {
        found: kinds.flat_map(|it| it.iter().take(MOST_FINDINGS)).copied().collect(),
        packages,
    }
}

/// What is risky about a mode. On a folder, setgid only passes on the group, and the sticky bit
/// keeps users from each other's files.
pub fn of_mode(given: &GivenMode) -> impl Iterator<Item = Kind> + use<> {
    let has = |bits: u32| given.mode.bits() & bits != 0;
    let is_shared_safely = given.is_folder && has(0o1000);
    let set_id = (has(0o6000) && !given.is_folder).then_some(Kind::SetId);
    set_id.into_iter().chain((has(0o002) && !is_shared_safely).then_some(Kind::WorldWritable))
}

/// What starts on a line, with its continuations. Those of a playbook's key are indented further.
pub fn command_at(text: &str, line: usize) -> String {
    let depth = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let mut lines = text.lines().skip(line - 1).take(LONGEST_COMMAND);
    let first = lines.next().unwrap_or_default();
    let mut command = first.to_owned();
    for next in lines {
        if !(command.ends_with('\\') || first.ends_with(':') && depth(next) > depth(first)) {
            break;
        }
        command += "\n";
        command += next;
    }
    command
}

/// The URLs in the text, without their credentials.
pub fn urls(text: &str) -> impl Iterator<Item = String> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        with_ascii_words(
            r#"\b((?:https?|ftp|gs|s3|git|ssh|docker)://)(?:[^\s/]*@)?([^\s"'`<>|;)\\]+)"#,
        )
    });
    URL.captures_iter(text).map(|url| format!("{}{}", &url[1], url[2].trim_end_matches(['.', ','])))
}

#[cfg(test)]
mod tests;
