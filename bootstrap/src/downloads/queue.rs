//! The blobs that several threads share out among themselves.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bootpack_bundle::{Blob, locked};

#[derive(Default)]
pub struct Queue(Mutex<VecDeque<Blob>>);

impl Queue {
    pub fn of(blobs: impl IntoIterator<Item = Blob>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(blobs.into_iter().collect())))
    }

    pub fn extend(&self, blobs: impl IntoIterator<Item = Blob>) {
        locked(&self.0).extend(blobs);
    }

    pub fn count(&self) -> usize {
        locked(&self.0).len()
    }

    /// Each blob goes to only one of those who call this.
    pub fn taking(&self) -> impl Iterator<Item = Blob> {
        std::iter::from_fn(|| locked(&self.0).pop_front())
    }

    pub fn clear(&self) {
        locked(&self.0).clear();
    }
}
