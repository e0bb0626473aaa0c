//! Opens a tree's folders one after another, each from the nearest one above it that is still open.

use std::path::{Path, PathBuf};

use crate::disk::Folder;

/// Each takes an open file. A folder that lies deeper is opened from the root.
const MOST_OPEN: usize = 64;

/// The folders on the way to the last one, with their paths.
#[derive(Default)]
pub struct Descent(Vec<(PathBuf, Folder)>);

impl Descent {
    /// What [`Folder::find`] gives.
    pub fn find(&mut self, path: &Path) -> Option<&Folder> {
        while self.0.pop_if(|(open, _)| !path.starts_with(open)).is_some() {}
        if self.0.is_empty() || self.0.len() >= MOST_OPEN {
            self.0 = vec![(path.to_owned(), Folder::find(path).ok()?)];
        }
        let depth = self.0.last()?.0.iter().count();
        for name in path.iter().skip(depth) {
            let (above, folder) = self.0.last()?;
            let child = (above.join(name), folder.find_child(name).ok()?);
            self.0.push(child);
        }
        self.0.last().map(|(_, folder)| folder)
    }
}
