//! One run of a bundle, from the stub's pins to its exit status.

mod attempts;
mod bake;
mod fetch_ahead;
mod install;
mod lineage;
mod live;
mod lock;
mod notice;
mod planning;
mod preflight;
mod progress;
mod reboot;
mod recovery;
mod relocation;
mod request;
mod run;
mod services;
mod session;
mod start;
mod steps;
mod summary;
mod undo;
mod watchdog;

pub use fetch_ahead::FetchedAhead;
pub use lineage::Lineage;
pub(crate) use live::LiveBundle;
pub(crate) use recovery::read_state;
pub use request::RunRequest;
pub(crate) use services::Connections;
pub(crate) use session::{Exit, Session};
pub use start::run;
pub(crate) use summary::Summary;
