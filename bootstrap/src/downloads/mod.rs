//! `script_downloads`: answers the requests of a run's steps from a recording, or makes one.
//!
//! A [`Session`] runs the proxy, and [`routing`] leads the steps to it for as long as the run lasts.

mod bodies;
mod clients;
mod draft;
mod image;
mod lists;
mod mode;
mod problems;
pub mod relay;
pub mod routing;
mod session;
mod trust;
mod wording;

pub use draft::{export, has_recording, is_complete};
pub use lists::apt_settings_to_look;
pub use mode::Outline;
pub use session::Session;
