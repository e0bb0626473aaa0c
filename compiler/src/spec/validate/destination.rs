//! Where runners' files go, and whether they get in each other's way.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bootpack_bundle::Destination;

use super::field::Field;
use super::validator::Validator;
use crate::spec::codes;
use crate::spec::names::normalised;
use crate::spec::report::quoted;
use crate::spec::value::Span;

const NAME_BYTES: usize = 255;
pub const PATH_BYTES: usize = 4095;

/// One runner's use of a destination.
pub struct DestinationUse {
    pub span: Span,
    pub roles: Vec<String>,
    /// False for a folder, and for a source that is not there to look at.
    pub is_file: bool,
    pub is_check: bool,
    /// The local folder that is copied there.
    pub folder: Option<PathBuf>,
}

impl DestinationUse {
    fn shares_a_bundle_with(&self, other: &Self) -> bool {
        self.roles.is_empty()
            || other.roles.is_empty()
            || self.roles.iter().any(|role| other.roles.contains(role))
    }

    /// Whether this folder has a file where `inner`, at `path` within it, needs a folder, or the
    /// other way round.
    fn obstructs(&self, path: &str, inner: &Self) -> bool {
        let Some(folder) = &self.folder else { return false };
        let kind = |path: &Path| Some(folder.join(path).symlink_metadata().ok()?.file_type());
        let needs_folders = Path::new(path).ancestors().skip(usize::from(inner.folder.is_none()));
        (inner.is_file && kind(Path::new(path)).is_some_and(|kind| kind.is_dir()))
            || needs_folders.filter_map(kind).any(|kind| kind.is_file())
    }
}

pub type DestinationUses = BTreeMap<String, Vec<DestinationUse>>;

impl Validator<'_> {
    pub(super) fn destination(&mut self, field: Field, is_file: bool) -> Option<Destination> {
        let text = self.text(field)?;
        let hint = "write a file's absolute path, or a bare name for a temporary file";
        if text.is_empty() {
            return self.reject(codes::BAD_DESTINATION, field, "is empty", hint);
        }
        let Some(parts) = normalised(text) else {
            return self.reject(
                codes::BAD_DESTINATION,
                field,
                "has a `..` that leads outside",
                hint,
            );
        };
        let is_bare = !text.starts_with('/') && !parts.contains('/') && !parts.is_empty();
        let path = if is_bare { parts } else { format!("/{parts}") };
        let ends_as_folder = matches!(text.rsplit('/').next(), Some("" | "." | ".."));
        if path == "/" || (is_file && (ends_as_folder || is_system_folder(&path))) {
            return self.reject(
                codes::BAD_DESTINATION,
                field,
                "is a folder",
                "add the name of the file",
            );
        }
        if path.len() > PATH_BYTES || path.split('/').any(|name| name.len() > NAME_BYTES) {
            let hint = format!("Linux allows {NAME_BYTES} bytes a name and {PATH_BYTES} a path");
            return self.reject(codes::BAD_DESTINATION, field, "is too long", &hint);
        }
        if let Some((problem, hint)) = unwritable(&path, is_file) {
            self.will_fail(codes::BAD_DESTINATION, field, problem, hint);
        }
        if !is_bare && !text.starts_with('/') {
            let problem = format!("is relative, and is taken as {}", quoted(&path));
            self.warn(codes::BAD_DESTINATION, field, &problem, "start it with `/`");
        }
        path.parse().ok()
    }

    /// Reports a clash with an earlier runner, then records this one.
    pub(super) fn use_destination(
        &mut self,
        uses: &mut DestinationUses,
        destination: &Destination,
        new: DestinationUse,
    ) {
        let path = destination.as_str();
        let meets = |other: &&DestinationUse| other.shares_a_bundle_with(&new);
        let at = |path: &str| uses.get(path).into_iter().flatten().filter(meets);
        let same = at(path).next().map(|other| (other, "is also the destination of"));
        let mut parents = path.match_indices('/').flat_map(|(end, _)| at(&path[..end]));
        let above = parents.find(|other| other.is_file).map(|o| (o, "lies inside the file of"));
        // `0` follows `/`, so the range is everything inside the folder.
        let inside = uses.range(format!("{path}/")..format!("{path}0"));
        let below = inside.take_while(|_| new.is_file).flat_map(|(_, all)| all).find(meets);
        let below = below.map(|other| (other, "is a folder that holds the file of"));

        let in_earlier_folder = path.match_indices('/').find_map(|(end, _)| {
            at(&path[..end]).find(|other| other.obstructs(&path[end + 1..], &new))
        });
        let inside = uses.range(format!("{path}/")..format!("{path}0"));
        let around_earlier =
            inside.take_while(|_| new.folder.is_some()).find_map(|(inner, all)| {
                all.iter()
                    .filter(meets)
                    .find(|other| new.obstructs(&inner[path.len() + 1..], other))
            });

        if let Some((other, relation)) = same.or(above).or(below) {
            let line = self.report.line_of(other.span);
            let message = format!("{} {relation} the runner on line {line}", quoted(path));
            let hint = "each runner needs a destination of its own, unless their `roles` differ";
            self.report.error(codes::DESTINATION_CLASH, new.span, message).hint(hint);
        } else if let Some(other) = in_earlier_folder.or(around_earlier) {
            let line = self.report.line_of(other.span);
            let message = format!(
                "this runner and the one on line {line} put a file and a folder at one path"
            );
            let hint = "the later one fails, unless a script between them clears the way";
            self.report.warning(codes::DESTINATION_CLASH, new.span, message).hint(hint);
        }
        uses.entry(path.to_owned()).or_default().push(new);
    }
}

/// The problem and a hint, if no VM can write to `path`.
fn unwritable(path: &str, is_file: bool) -> Option<(&'static str, &'static str)> {
    const DEVICES: &str = "console full kmsg null random stderr stdin stdout tty urandom zero";
    // Beyond those of `is_system_folder`, which a mount may not hide either.
    const FOLDERS: &str = "/dev/pts /dev/shm /etc/default /etc/ld.so.conf.d /etc/pam.d \
        /etc/security /etc/ssh /etc/sysctl.d /usr/local/etc /usr/local/lib /usr/local/share \
        /var/cache /var/lib/bootpack /var/log/bootpack /var/run /var/spool";

    let mut parts = path.strip_prefix('/')?.split('/');
    match (parts.next()?, parts.next()) {
        ("proc" | "sys", _) => Some((
            "is under /proc or /sys, where no file can be created or replaced",
            "write to it from a shell runner, or put a file in /etc/sysctl.d",
        )),
        ("dev", Some(name)) if DEVICES.split(' ').any(|device| device == name) => {
            Some(("is a device", "write to it from a shell runner"))
        }
        _ if is_file && FOLDERS.split(' ').any(|folder| folder == path) => {
            Some(("is a folder", "add the name of the file"))
        }
        _ => None,
    }
}

/// Folders that every supported system has.
pub fn is_system_folder(path: &str) -> bool {
    const FOLDERS: &str = "/ /bin /boot /dev /etc /etc/profile.d /etc/systemd /etc/systemd/system \
        /home /lib /media /mnt /opt /proc /root /run /sbin /srv /sys /tmp /usr /usr/bin /usr/lib \
        /usr/local /usr/local/bin /usr/local/sbin /usr/sbin /usr/share /var /var/lib /var/log \
        /var/tmp";
    FOLDERS.split(' ').any(|folder| folder == path)
}
