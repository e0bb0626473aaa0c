//! Finds the commands in a script that download something or install packages.
//!
//! This is no shell parser. Quotes are ignored on purpose, so that a command inside `bash -c "…"`,
//! a unit file or a playbook is found too.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Programs that fetch, each with the words of which one must follow. No words means any use.
const DOWNLOADERS: [(&[&str], &[&str]); 11] = [
    (&["curl", "wget", "wget2", "aria2c", "scp", "sftp", "npx", "uvx"], &[]),
    (&["gsutil"], &["cp", "cat", "rsync"]),
    (&["storage", "s3"], &["cp", "cat", "rsync", "sync"]),
    (&["git"], &["clone", "pull", "fetch", "submodule"]),
    (&["svn", "hg"], &["checkout", "co", "export", "clone", "pull"]),
    (&["ansible-galaxy", "helm"], &["install", "download", "pull", "upgrade"]),
    (&["pipx"], &["run"]),
    (&["apt-key", "gpg"], &["--recv-keys", "--recv-key", "--fetch-keys"]),
    (&["docker", "podman", "apptainer", "singularity"], &["pull", "run", "build"]),
    (&["enroot"], &["import"]),
    (&["hf", "huggingface-cli", "pip", "pip3"], &["download"]),
];

/// Package managers, each with the words that make it install.
const INSTALLERS: [(&[&str], &[&str]); 6] = [
    (&["apt", "apt-get", "aptitude", "zypper", "snap"], &["install", "reinstall"]),
    (&["dnf", "yum", "microdnf"], &["install", "reinstall", "groupinstall", "localinstall"]),
    (&["pip", "pip3", "pipx", "uv", "npm", "gem", "cargo", "go", "spack"], &["install"]),
    (&["conda", "mamba", "micromamba"], &["install", "create"]),
    (&["dpkg"], &["-i", "--install"]),
    (&["rpm"], &["-i", "-iv", "-ivh", "-U", "-Uv", "-Uvh", "--install", "--upgrade"]),
];

/// Programs whose arguments only mention other programs.
const MENTIONING: [&str; 6] = ["echo", "printf", "which", "type", "hash", "man"];

/// Options of package managers whose next word is no package.
const OPTIONS_WITH_VALUE: [&str; 15] = [
    "-o",
    "-t",
    "-r",
    "-c",
    "-i",
    "-f",
    "-n",
    "-p",
    "--index-url",
    "--extra-index-url",
    "--target",
    "--prefix",
    "--name",
    "--enablerepo",
    "--disablerepo",
];

const LOCAL_HOSTS: [&str; 5] = [
    "metadata.google.internal",
    "169.254.169.254",
    // As our own scripts name it.
    "${GCE_METADATA_HOST:-169.254.169.254}",
    "localhost",
    "127.0.0.1",
];

/// Few lines of a large tree name one of the programs, and only those are split into words.
static ANY_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    let programs = DOWNLOADERS.iter().chain(&INSTALLERS).flat_map(|(programs, _)| *programs);
    with_ascii_words(&format!(r"\b({})\b", Vec::from_iter(programs.copied()).join("|")))
});

/// With Unicode's word boundaries, one letter outside ASCII makes the search of a whole text many
/// times slower.
pub fn with_ascii_words(pattern: &str) -> Regex {
    let pattern = pattern.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[[:word:]]");
    Regex::new(&pattern).expect("a fixed pattern")
}

#[derive(Debug, PartialEq, Eq)]
pub enum Effect<'a> {
    Download,
    /// With the packages that are named outright.
    Install(Vec<&'a str>),
}

/// Each command of every pipeline and list that has an effect, with its offset in the text.
pub fn effects(text: &str) -> impl Iterator<Item = (usize, Effect<'_>)> {
    let offset = move |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    let lines = logical_lines(text).filter(|line| ANY_PROGRAM.is_match(line));
    let commands = lines.flat_map(|line| line.split([';', '|', '&', '(', ')', '`']));
    commands.filter_map(move |command| {
        let words = command.split(|c: char| c.is_whitespace() || "\"'\\".contains(c));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let (program, effect) = effect_of(&words)?;
        Some((offset(program), effect))
    })
}

/// Lines with their continuations, without those that are comments.
fn logical_lines(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_comment = rest.trim_start_matches([' ', '\t']).starts_with('#');
        let is_last =
            |end: &usize| is_comment || !rest[..*end].trim_end_matches('\r').ends_with('\\');
        let end = rest.match_indices('\n').map(|(at, _)| at).find(is_last);
        let (line, after) = rest.split_at(end.map_or(rest.len(), |at| at + 1));
        rest = after;
        (!line.is_empty()).then_some(if is_comment { &line[..0] } else { line })
    })
}

/// The program may come after any wrapper, such as `sudo -u app`, `timeout 60` or `ExecStart=`.
fn effect_of<'a>(words: &[&'a str]) -> Option<(&'a str, Effect<'a>)> {
    for (index, &word) in words.iter().enumerate() {
        let (program, arguments) = (program_name(word), &words[index + 1..]);
        let is_mention = MENTIONING.contains(&program)
            || (program == "command" && arguments.first() == Some(&"-v"));
        if is_mention {
            return None;
        }
        let verbs = |table: &[(&[&str], &'static [&'static str])]| {
            table.iter().find(|(programs, _)| programs.contains(&program)).map(|(_, verbs)| *verbs)
        };
        // Only so many options can come first, which keeps a long line from taking long.
        let position = |verbs: &[&str]| arguments.iter().take(32).position(|it| verbs.contains(it));
        if let Some(verb) = verbs(&INSTALLERS).and_then(position) {
            return Some((word, Effect::Install(package_names(&arguments[verb + 1..]))));
        }
        let fetches = |verbs: &[&str]| {
            position(verbs).is_some() || (verbs.is_empty() && !arguments.is_empty())
        };
        if verbs(&DOWNLOADERS).is_some_and(fetches) {
            return (!is_local(arguments)).then_some((word, Effect::Download));
        }
    }
    None
}

/// `pip` for `ExecStart=/opt/venv/bin/pip3.11`.
fn program_name(word: &str) -> &str {
    let path = word.rsplit('=').next().unwrap_or(word);
    let name = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path);
    if name.starts_with("pip3.") { "pip" } else { name }
}

/// Whether the command names URLs, and all are of this machine or its metadata server.
fn is_local(arguments: &[&str]) -> bool {
    let urls = arguments.iter().filter_map(|word| word.split_once("://"));
    let mut hosts = urls.map(|(_, rest)| rest.split('/').next().unwrap_or(rest)).peekable();
    let without_port = |host: &'_ str| {
        host.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':').map(str::len)
    };
    hosts.peek().is_some()
        && hosts
            .all(|host| LOCAL_HOSTS.contains(&&host[..without_port(host).unwrap_or(host.len())]))
}

fn package_names<'a>(arguments: &[&'a str]) -> Vec<&'a str> {
    let is_redirection = |word: &str| word.trim_start_matches(['1', '2']).starts_with(['<', '>']);
    let mut words = arguments.iter().take_while(|it| !it.starts_with('#') && !is_redirection(it));
    let mut names = Vec::new();
    while let Some(&word) = words.next() {
        if OPTIONS_WITH_VALUE.contains(&word) {
            words.next();
        } else if word.starts_with(char::is_alphanumeric) && !word.contains("://") {
            // A URL can hold a password, and is listed elsewhere without it.
            names.push(word);
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_of_a_pipeline_or_list_is_seen() {
        let cases = [
            ("cd /tmp && curl -O $URL; wget $OTHER", "download; download"),
            ("echo y | sudo -E apt-get -y install jq git >/dev/null 2>&1", "jq git"),
            (
                "apt-get update && DEBIAN_FRONTEND=x apt-get install -y \\\n  curl \\\n  wget",
                "curl wget",
            ),
            ("true || dnf install --enablerepo epel htop # why", "htop"),
            (
                "x=$(curl -s $URL) && python3 -m pip install -r req.txt numpy==2",
                "download; numpy==2",
            ),
            ("su app -c 'git clone $R && /v/bin/pip3.11 install .'", "download; "),
            ("ExecStart=/usr/bin/gcloud storage cp gs://b/o /o", "download"),
            ("if ! rpm -q a; then rpm -Uvh https://u:p@x.test/a.rpm; fi", ""),
            ("curl http://localhost:80@x.test/a", "download"),
            ("# note \\\nwget $URL", "download"),
        ];
        for (text, expected) in cases {
            let shown = effects(text).map(|(_, effect)| match effect {
                Effect::Download => "download".to_owned(),
                Effect::Install(names) => names.join(" "),
            });
            let shown: Vec<_> = shown.collect();
            assert_eq!(shown, Vec::from_iter(expected.split("; ")), "{text}");
        }
    }

    #[test]
    fn mentions_and_local_requests_are_not() {
        let texts = [
            "# curl -O https://x.test\n  # apt install a",
            "echo 'run apt-get install jq'; command -v curl >/dev/null; which wget",
            "curl -H 'Metadata-Flavor: Google' http://metadata.google.internal/computeMetadata/v1/",
            "curl http://127.0.0.1:8080/health",
            "a=$(curl \"http://${GCE_METADATA_HOST:-169.254.169.254}/computeMetadata/v1/\")",
            "apt-get update; git status; install -d /x; - curl",
        ];
        for text in texts {
            assert_eq!(effects(text).next(), None, "{text}");
        }
    }
}
