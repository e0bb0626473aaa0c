//! Locking, unlocking and destroying a name.

mod record;

pub use record::Lock;
