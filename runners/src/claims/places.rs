//! Where a path really is: past the links among its folders, and on which mounted filesystem.

use std::path::{Path, PathBuf};

use super::layer::Subject;
use crate::disk::mounts;

#[derive(Default)]
pub struct Places {
    /// The longest comes first.
    mount_points: Option<Vec<String>>,
    /// The folder that was asked about last, and its real path. A tree's entries come folder by folder.
    last_folder: Option<(PathBuf, PathBuf)>,
}

impl Places {
    /// `None` for a path that is not UTF-8, and so cannot be stored.
    pub fn subject(&mut self, path: &Path) -> Option<Subject> {
        let real = self.real(path).into_os_string().into_string().ok()?;
        let mount_point = self.mount_point(&real).to_owned();
        Some(Subject::Path(real, mount_point))
    }

    /// A link at the path itself is not followed.
    pub fn real(&mut self, path: &Path) -> PathBuf {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else {
            return path.to_owned();
        };
        self.last_folder.take_if(|(last, _)| last.as_os_str() != folder.as_os_str());
        let resolve = || (folder.to_owned(), real_folder(folder));
        self.last_folder.get_or_insert_with(resolve).1.join(name)
    }

    /// Whether its path leads to the filesystem that the subject is on.
    pub fn is_reachable(&mut self, subject: &Subject) -> bool {
        match subject {
            Subject::Path(path, mount_point) => self.mount_point(path) == mount_point,
            Subject::Setting(..) => true,
        }
    }

    /// Call this after a link may have changed.
    pub fn forget_folders(&mut self) {
        self.last_folder = None;
    }

    /// That of the path's folder, so that a mount point belongs to the filesystem below it.
    fn mount_point(&mut self, path: &str) -> &str {
        let all = self.mount_points.get_or_insert_with(|| {
            let table = mounts::table().unwrap_or_default().into_iter();
            let mut all = Vec::from_iter(table.map(|mount| mount.target.display().to_string()));
            all.sort_by_key(|point| std::cmp::Reverse(point.len()));
            all
        });
        let holds =
            |point: &&String| path.strip_prefix(*point).is_some_and(|rest| rest.starts_with('/'));
        all.iter().find(holds).map_or("/", String::as_str)
    }
}

/// The part of it that does not exist yet is taken as it is written.
fn real_folder(folder: &Path) -> PathBuf {
    folder.canonicalize().unwrap_or_else(|_| match folder.parent().zip(folder.file_name()) {
        Some((parent, name)) => real_folder(parent).join(name),
        None => folder.to_owned(),
    })
}
