//! What happened, as one JSON event per line.
//!
//! Each run writes the same events to two files: its journal, which outlasts the boot and decides
//! what is skipped, and its record under /run, from which `status` speaks of this boot alone.

mod event;
mod history;
mod recorder;
pub mod records;
mod run;

pub use event::{Began, Done, Ended, Event, Parent};
pub use history::{History, Journal, journal_path, latest_runs};
pub use recorder::Recorder;
pub use run::Run;
