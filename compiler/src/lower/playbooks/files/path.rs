//! `file`.

use anyhow::Result;
use bootpack_bundle::task::files::{PathKind, PathState};

use super::super::arguments::Arguments;
use super::super::needs_ansible::leave;
use super::common::{self, is_set};

pub fn file(arguments: &mut Arguments) -> Result<PathState> {
    let mut path = common::named_path(arguments, &["path", "dest", "name"])?;
    let state =
        arguments.choice(&["state"], &["absent", "directory", "file", "hard", "link", "touch"])?;
    let kind = match state {
        None => PathKind::Existing,
        Some("absent") => PathKind::Absent,
        Some("directory") => PathKind::Folder,
        Some("file") => PathKind::File,
        Some("hard") => PathKind::HardLink(arguments.required(&["src"], Arguments::path)?),
        Some("link") => PathKind::Link(link_target(arguments)?),
        Some(_) => PathKind::Touched {
            modified: arguments.choice(&["modification_time"], &["now", "preserve"])?
                != Some("preserve"),
            accessed: arguments.choice(&["access_time"], &["now", "preserve"])? != Some("preserve"),
        },
    };
    for time in ["modification_time", "access_time"] {
        arguments.choice(&[time], &["preserve"])?;
    }
    let (recurse, no_follow) =
        (is_set(arguments, "recurse")?, arguments.flag(&["follow"])? == Some(false));
    if recurse && !matches!(kind, PathKind::Folder | PathKind::Existing) {
        leave!("`recurse` needs `state: directory`");
    }
    let is_for_folder = kind == PathKind::Folder || recurse;
    if path.trim_matches('/').is_empty() {
        leave!("`path` is the root folder");
    } else if path.ends_with('/') && is_for_folder && !no_follow {
        path.truncate(path.trim_end_matches('/').len());
    } else if path.ends_with('/') && kind != PathKind::Absent {
        leave!("`path` ends with a slash, which is compiled only for `directory` and `absent`");
    }
    let (access, force) = (common::access(arguments)?, is_set(arguments, "force")?);
    Ok(PathState { path, kind, access, no_follow, recurse, force })
}

fn link_target(arguments: &mut Arguments) -> Result<String> {
    let target = arguments.required(&["src"], Arguments::text_with_facts)?;
    if target.is_empty() || target.starts_with('~') || target.contains(['$', '\0']) {
        leave!("`src` of a link is empty, or has a `~` or `$` that Ansible would expand");
    }
    Ok(target)
}
