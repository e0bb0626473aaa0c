//! A runner's `source`, and the keys that say how it is pinned, stored and unpacked.

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::path::Path;

use bootpack_bundle::Digest;
use bootpack_bundle::errors::ErrorCode;

use super::field::{Field, field};
use super::validator::{Dialect, Purpose, Validator};
use crate::spec::codes;
use crate::spec::model::{Body, Remote, RunnerKind, Spec, TaskDownloads};
use crate::spec::pins::{DEFAULT_PINS_FILE, PinsFile};
use crate::spec::remote_url::{RemoteUrl, WebPage, is_url, url_credentials};
use crate::spec::report::{Severity, quoted};
use crate::spec::value::{Node, whole_number};

impl Validator<'_> {
    pub(super) fn pins_file(&mut self, settings: &Node) -> PinsFile {
        let given = field(settings, "pins_file");
        let path = given.and_then(|field| self.local_path(field));
        let path = path.unwrap_or_else(|| self.folder.join(DEFAULT_PINS_FILE));
        PinsFile::read(&path).unwrap_or_else(|error| {
            let span = given.map_or(settings.span, Field::span);
            (self.report.error(codes::BAD_PINS_FILE, span, format!("{error:#}")))
                .hint("repair it, or remove it and run `bootpack pin`");
            PinsFile::empty(path)
        })
    }

    pub(super) fn source(
        &mut self,
        runner: &Node,
        source: Field,
        kind: Option<RunnerKind>,
    ) -> Option<Body> {
        let text = self.text(source)?;
        let wanted = "the file's SHA-256, as 64 hexadecimal digits";
        let pin = field(runner, "sha256").filter(|pin| pin.node.scalar() != Some(""));
        let sha256 = match pin {
            Some(pin) => Some(self.parsed(pin, parse_sha256, wanted)?),
            None => None,
        };
        let body = if is_url(text) {
            Body::Remote(self.remote(runner, source, text.trim(), sha256, kind)?)
        } else {
            let local = self.local_source(source, text)?;
            self.has_no_effect(runner, &["mirror"], "it is for a gs:// `source`");
            if let Some((pin, sha256)) = pin.zip(sha256) {
                self.check_local_pin(pin, &local, sha256)?;
            }
            local
        };
        self.unpacked(runner, body, kind)
    }

    /// Warns of those of `keys` that the runner sets.
    pub(super) fn has_no_effect(&mut self, runner: &Node, keys: &[&str], hint: &str) {
        let given = keys.iter().filter_map(|name| field(runner, name));
        for unused in given.filter(|unused| unused.node.scalar() != Some("")) {
            self.warn(codes::NO_EFFECT, unused, "has no effect", hint);
        }
    }

    fn remote(
        &mut self,
        runner: &Node,
        source: Field,
        text: &str,
        sha256: Option<Digest>,
        kind: Option<RunnerKind>,
    ) -> Option<Remote> {
        self.hide_credentials(text);
        let hint = "write a URL of one file, or the path of a file on this machine";
        let url = RemoteUrl::parse(text).map_or_else(
            |problem| self.reject(codes::INVALID_VALUE, source, problem, hint),
            Some,
        )?;
        let mirror = field(runner, "mirror").filter(|mirror| mirror.node.scalar() != Some(""));
        let in_place = mirror.filter(|mirror| self.flag(*mirror) == Some(false));
        if let Some(mirror) = in_place.filter(|_| matches!(url, RemoteUrl::Web(_))) {
            let hint = "VMs read in place only from Cloud Storage; remove `mirror`";
            let problem = "can be false only for a gs:// `source`";
            return self.reject(codes::CONFLICTING_KEYS, mirror, problem, hint);
        }
        let destination = runner.get("destination").and_then(Node::scalar).unwrap_or_default();
        let web_page = match kind {
            Some(RunnerKind::Data) => WebPage::for_file(text, destination, sha256.is_some()),
            _ => WebPage::Wrong,
        };
        let mirror = in_place.is_none();
        Some(Remote { url: text.to_owned(), sha256, mirror, is_for_task: false, web_page })
    }

    /// A token may also stand apart from its URL, in a variable.
    fn hide_credentials(&mut self, url: &str) {
        url_credentials(url).iter().for_each(|credential| self.report.hide(credential));
    }

    /// `spec` is what [`Self::spec`] has made of the settings.
    pub fn check_downloads_of_tasks(&mut self, settings: &Node, spec: &Spec, find: TaskDownloads) {
        let nodes = settings.get("runners").map(Node::flattened).unwrap_or_default();
        let found = find(spec);
        if let (Err(error), Some(base)) = (&found, field(settings, "base"))
            && ErrorCode::of(error) == Some(codes::NO_APT_KEY)
        {
            let problem = format!("does not suit the {error:#}");
            let hint = "fetch the key with `get_url`, and name it in the source with `signed-by`";
            self.reject::<()>(codes::NO_APT_KEY, base, &problem, hint);
        }
        // Whatever else keeps a playbook from being read has a problem of its own.
        for (at, remote) in found.unwrap_or_default() {
            self.hide_credentials(&remote.url);
            let destination = spec.runners[at].destination.as_str();
            self.report.subject.runner = Some(destination.into());
            // The spec lacks the runners that have an error or an open value.
            let is_it = |node: &&&Node| {
                let written = node.get("destination").and_then(Node::scalar).unwrap_or_default();
                Path::new(written).file_name() == Path::new(destination).file_name()
            };
            let node = nodes.iter().skip(at).find(is_it);
            let playbook = node.and_then(|node| field(node, "content").or(field(node, "source")));
            let playbook = playbook.unwrap_or(Field { name: "runners", node: settings });
            self.warn_if_unpinned(settings, playbook, &remote, &spec.pins);
        }
        self.report.subject.runner = None;
    }

    /// `publish` refuses such a source itself, if its runner is in the bundle.
    pub(super) fn warn_if_unpinned(
        &mut self,
        settings: &Node,
        source: Field,
        remote: &Remote,
        pins: &PinsFile,
    ) {
        if remote.sha256.is_some() || self.purpose != Purpose::Check {
            return;
        }
        let (problem, hint) = if pins.get(&remote.url).is_none() {
            let otherwise =
                if remote.is_for_task { "`get_url` a `checksum`" } else { "the runner a `sha256`" };
            let hint = format!("run `bootpack pin` on this spec, or give {otherwise}");
            ("is not pinned, so `publish` will refuse it", hint)
        } else if self.dialect == Dialect::Blueprint && settings.get("pins_file").is_none() {
            let hint =
                format!("add the setting `pins_file: $(ghpc_stage(\"{DEFAULT_PINS_FILE}\"))`");
            ("is pinned in a file that gcluster does not copy into the deployment", hint)
        } else {
            return;
        };
        if remote.is_for_task {
            let span = self.report.narrow(source.span(), &remote.url);
            let message = format!("the download of {} {problem}", remote.shown());
            self.report.warning(codes::NOT_PINNED, span, message).hint(hint);
        } else {
            self.warn(codes::NOT_PINNED, source, problem, &hint);
        }
    }

    fn local_source(&mut self, source: Field, text: &str) -> Option<Body> {
        if text.is_empty() {
            let (problem, hint) = (format!("cannot be {}", quoted(text)), "name a file or a URL");
            return self.reject(codes::INVALID_VALUE, source, &problem, hint);
        }
        let path = self.folder.join(text);
        match self.metadata(source, &path)? {
            found if found.is_dir() => Some(Body::Folder(path)),
            found if found.is_file() => Some(Body::File(path)),
            _ => {
                let (problem, hint) =
                    ("is neither a file nor a folder", "copy it into a file first");
                self.reject(codes::SOURCE_UNUSABLE, source, problem, hint)
            }
        }
    }

    fn check_local_pin(&mut self, pin: Field, source: &Body, wanted: Digest) -> Option<()> {
        let Body::File(path) = source else {
            let (problem, hint) = ("cannot pin a folder", "remove it, or carry an archive");
            return self.reject(codes::CONFLICTING_KEYS, pin, problem, hint);
        };
        let mut hasher = bootpack_bundle::Hasher::default();
        let read = File::open(path).and_then(|file| {
            std::io::copy(&mut std::io::BufReader::with_capacity(256 << 10, file), &mut hasher)
        });
        let problem = match (read, hasher.finish()) {
            (Ok(_), found) if found == wanted => return Some(()),
            (Ok(_), found) => format!("is {wanted}, but {path:?} has the SHA-256 {found}"),
            (Err(error), _) => format!("cannot be compared with {path:?}: {error}"),
        };
        self.reject(codes::PIN_MISMATCH, pin, &problem, "if the file is right, change the pin")
    }

    fn unpacked(&mut self, runner: &Node, source: Body, kind: Option<RunnerKind>) -> Option<Body> {
        let strip = field(runner, "strip").filter(|strip| strip.node.scalar() != Some(""));
        let unpack = field(runner, "unpack").filter(|unpack| unpack.node.scalar() != Some(""));
        let unpack = unpack.filter(|unpack| self.flag(*unpack) == Some(true));
        let Some(unpack) = unpack else {
            let is_open = runner.get("unpack").is_some_and(Node::is_unknown);
            let Some(strip) = strip.filter(|strip| strip.node.scalar() != Some("0") && !is_open)
            else {
                return Some(source);
            };
            return self.reject(codes::MISSING_KEY, strip, "needs `unpack`", "add `unpack: true`");
        };
        let (problem, hint) = match &source {
            _ if kind.is_some_and(|kind| kind != RunnerKind::Data) => (
                "is only for data runners",
                "unpack it in a data runner, and start its script from a shell runner",
            ),
            Body::Folder(_) => ("needs an archive, and `source` is a folder", "remove `unpack`"),
            Body::Remote(Remote { mirror: false, .. }) => (
                "cannot be combined with `mirror: false`",
                "an archive is unpacked when it is published, so its files are in the store",
            ),
            _ => {
                let strip = match strip {
                    Some(strip) => self.parsed(strip, whole_number, "a whole number, such as 1")?,
                    None => 0,
                };
                return Some(Body::Archive { source: Box::new(source), strip });
            }
        };
        self.reject(codes::CONFLICTING_KEYS, unpack, problem, hint)
    }

    /// Reports a local path that is missing or cannot be read.
    pub(super) fn metadata(&mut self, field: Field, path: &Path) -> Option<Metadata> {
        let opened = path.metadata().and_then(|found| {
            if found.is_file() { File::open(path).map(|_| found) } else { Ok(found) }
        });
        let error = match opened {
            Ok(found) => return Some(found),
            Err(error) => error,
        };
        let (code, severity, problem) = match error.kind() {
            ErrorKind::NotFound => {
                (codes::SOURCE_MISSING, self.purpose.missing_file(), "does not exist".to_owned())
            }
            _ => (codes::SOURCE_UNUSABLE, Severity::Error, format!("cannot be read: {error}")),
        };
        let message = format!("`{}` {path:?} {problem}", field.name);
        let hint = format!("a relative path starts at {:?}", self.folder);
        self.report.add(code, severity, field.span(), message).hint(hint);
        None
    }
}

/// Also takes the digest as tools print it: in capitals, or after `sha256:`.
fn parse_sha256(text: &str) -> Option<Digest> {
    let text = text.trim().to_ascii_lowercase();
    text.strip_prefix("sha256:").unwrap_or(&text).parse().ok()
}
