//! One run of a bundle, from the stub's pins to its exit status.

mod bake;
mod downloads;
mod fetched;
mod install;
mod lineage;
mod live;
mod lock;
mod notice;
mod preflight;
mod progress;
mod reboot;
mod recovery;
mod relocation;
mod request;
mod run;
mod secrets;
mod services;
mod session;
mod start;
mod summary;
mod walk;
mod watchdog;

pub(crate) use fetched::{Fetched, instance_id};
pub(crate) use install::{is_older, is_running, places_of};
pub use lineage::Lineage;
pub(crate) use live::LiveBundle;
pub(crate) use recovery::read_state;
pub use request::RunRequest;
pub(crate) use session::{Exit, Session};
pub use start::run;
pub(crate) use summary::Summary;
pub(crate) use walk::{Checked, Goal, StepSurvey, Survey};
