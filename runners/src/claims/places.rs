//! Where a path really is: past the links among its folders, and on which mounted filesystem.

use std::path::{Path, PathBuf};

use super::layer::Subject;
use crate::disk::mounts;

#[derive(Default)]
pub struct Places {
    /// The longest comes first.
    mount_points: Option<Vec<String>>,
    /// The folders on the way to the last one, with their real paths. A tree's entries come folder
    /// by folder.
    way: Vec<(PathBuf, PathBuf)>,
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
        self.go_to(folder).join(name)
    }

    /// Whether its path leads to the filesystem that the subject is on.
    pub fn is_reachable(&mut self, subject: &Subject) -> bool {
        match subject {
            Subject::Path(path, mount_point) => self.mount_point(path) == mount_point,
            Subject::Setting(..) => true,
        }
    }

    /// False once one of the subject's folders has become a link, which leads to other files.
    pub fn is_direct(&mut self, subject: &Subject) -> bool {
        subject.path().is_none_or(|path| self.real(path) == path)
    }

    /// Call this after a link may have changed.
    pub fn forget_folders(&mut self) {
        self.way.clear();
    }

    /// Returns the folder's real path. The part that does not exist yet is taken as it is written.
    fn go_to(&mut self, folder: &Path) -> &Path {
        let resolved = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let known = self.way.iter().rposition(|(known, _)| known.as_os_str() == folder.as_os_str());
        if let Some(at) = known {
            self.way.truncate(at + 1);
        } else if let Some((parent, name)) = folder.parent().zip(folder.file_name()) {
            let path = self.go_to(parent).join(name);
            let real = if path.is_symlink() { resolved(path) } else { path };
            self.way.push((folder.to_owned(), real));
        } else {
            self.way = vec![(folder.to_owned(), resolved(folder.to_owned()))];
        }
        &self.way[self.way.len() - 1].1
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

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_among_the_folders_are_followed_in_any_order_of_asking() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("a/b")).unwrap();
        symlink("a/b", top.join("link")).unwrap();
        symlink("nowhere", top.join("a/dangling")).unwrap();
        let cases = [
            ("link/new/file", "a/b/new/file"),
            ("link/file", "a/b/file"),
            ("link", "link"),
            ("link/../file", "a/file"),
            ("a/dangling/file", "a/dangling/file"),
        ];
        let mut places = Places::default();
        for (path, real) in cases.iter().chain(cases.iter().rev()) {
            assert_eq!(places.real(&top.join(path)), top.join(real), "{path}");
        }
    }
}
