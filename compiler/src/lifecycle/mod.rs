//! Locking, unlocking and destroying a name.

mod destroy;
mod lock;
mod protection;
mod record;
mod unlock;

pub use destroy::Demolition;
pub use lock::{Locked, lock};
pub use record::Lock;
pub use unlock::{Unlocked, unlock};

/// For requests that each change one object or instance.
const THREADS: usize = 16;
