//! `script_downloads`: answers the requests of a run's steps from a recording, or makes one.
//!
//! A [`Session`] runs the proxy, and [`routing`] leads the steps to it for as long as the run lasts.

mod bodies;
mod clients;
pub mod debs;
mod delivery;
mod draft;
mod image;
mod lists;
mod mode;
mod problems;
mod queue;
pub mod relay;
pub mod routing;
mod session;
mod trust;
mod wording;

pub use draft::{export, has_recording, is_complete};
pub use lists::variables_to_look;
pub use mode::Outline;
pub use session::Session;
