//! The machine's one record of what bundles have written, and of what was there before.
//!
//! A claim is about a path or a setting. It is a stack of layers, one for each write, with the
//! oldest at the bottom. The record is about the disk and not the instance, so it holds in an image.

mod confirming;
mod covers;
mod entering;
mod import;
mod kept;
mod layer;
mod log;
mod places;
mod record;
mod release;
mod replaced_folders;
mod rollback;
mod roster;
mod settle;
mod snapshots;
mod wishes;

pub(crate) use confirming::Untouched;
pub use entering::Edit;
pub use import::Imported;
pub use layer::{Layer, Original, Subject, Writer};
pub(crate) use layer::{inherited, remove_layer, repeats_an_edit};
pub use log::FOLDER;
pub use record::{Claims, Rules, StoredClaims};
pub use release::Released;
pub(crate) use replaced_folders::ReplacedFolder;
pub use roster::{Identities, Member, Turn};
pub use settle::Span;
pub(crate) use snapshots::Loss;
pub(crate) use wishes::Wishes;
