//! The files of packed trees, which a manifest does not list.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Action, Blob, Content, Digest, PackedTree, Step, Tree, ensure_with};
use flate2::read::GzDecoder;

use super::Bundle;
use crate::codes::BUNDLE_NOT_VERIFIED as NOT_VERIFIED;

/// Where each small file is, of the trees whose index has been read.
#[derive(Default)]
pub(super) struct PackedFiles(Mutex<HashMap<Digest, (Arc<Pack>, u64)>>);

struct Pack {
    blob: Blob,
    /// Of its files together.
    size: u64,
    unpacked: Mutex<Option<File>>,
}

/// A step with every file that it carries.
pub(super) struct ListedStep<'a> {
    /// A packed tree has become the tree that it stands for.
    pub step: Cow<'a, Step>,
    /// The archive of a compiled task, which has no place in the step itself.
    unpacked_by_task: Option<Action>,
    pub is_packed: bool,
}

impl ListedStep<'_> {
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        [&self.step.action].into_iter().chain(&self.unpacked_by_task)
    }

    pub fn contents(&self) -> Vec<(String, &Content)> {
        self.actions().flat_map(Action::contents).collect()
    }
}

impl Bundle<'_> {
    pub(super) fn listed<'s>(&self, step: &'s Step) -> Result<ListedStep<'s>> {
        let Some(packed) = step.action.packed_tree() else {
            return Ok(ListedStep {
                step: Cow::Borrowed(step),
                unpacked_by_task: None,
                is_packed: false,
            });
        };
        let (mut step, mut tree) = (step.clone(), Some(Action::Tree(self.read_index(packed)?)));
        if let Some(tree) = tree.take_if(|_| matches!(step.action, Action::PackedTree(_))) {
            step.action = tree;
        }
        Ok(ListedStep { step: Cow::Owned(step), unpacked_by_task: tree, is_packed: true })
    }

    fn read_index(&self, packed: &PackedTree) -> Result<Tree> {
        let index = packed.read_index(GzDecoder::new(self.stored_copy(&packed.index)?));
        let index = index.with_code(NOT_VERIFIED, || "cannot list the files of a tree")?;
        let mut places = self.packed_files.0.lock().expect("no holder of the lock panics");
        for (number, blob) in packed.packs.iter().enumerate() {
            let size = index.files_in(number).map(|(_, file)| file.size).sum();
            let pack = Arc::new(Pack { blob: blob.clone(), size, unpacked: Mutex::default() });
            index.files_in(number).fold(0, |offset, (_, file)| {
                places.insert(file.sha256, (pack.clone(), offset));
                offset + file.size
            });
        }
        Ok(index.tree)
    }

    /// The verified bytes of a file that is in a pack. `None` for any other.
    pub(super) fn packed_file(&self, file: &Blob) -> Result<Option<Vec<u8>>> {
        let places = || self.packed_files.0.lock().expect("no holder of the lock panics");
        let Some((pack, offset)) = places().get(&file.sha256).cloned() else { return Ok(None) };
        let mut unpacked = pack.unpacked.lock().expect("no holder of the lock panics");
        let unpacked = match &mut *unpacked {
            Some(unpacked) => unpacked,
            none => none.insert(self.unpack(&pack)?),
        };
        let mut bytes = vec![0; file.size.min(pack.size) as usize];
        ensure_with!(
            unpacked.read_exact_at(&mut bytes, offset).is_ok() && Digest::of(&bytes) == file.sha256,
            NOT_VERIFIED,
            "the pack {} does not hold the file {} that its index lists",
            pack.blob.sha256,
            file.sha256
        );
        Ok(Some(bytes))
    }

    fn unpack(&self, pack: &Pack) -> Result<File> {
        let mut unpacked = tempfile::tempfile()?;
        io::copy(&mut GzDecoder::new(self.stored_copy(&pack.blob)?).take(pack.size), &mut unpacked)
            .with_code(NOT_VERIFIED, || format!("cannot unpack the pack {}", pack.blob.sha256))?;
        Ok(unpacked)
    }
}
