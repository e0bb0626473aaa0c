//! The proxy that records what scripts fetch, and replays it from verified bytes.
//!
//! A [`Server`] takes connections. It passes those to live hosts on through its [`Upstream`], and
//! answers the others from a [`Library`], which asks the real server only while it records.
//! [`tools`] says what each package manager needs to get the same replies twice.

mod authority;
mod exchange;
mod fetch;
mod git;
mod library;
mod message;
mod server;
mod serving;
#[cfg(test)]
mod tests;
pub mod tools;
mod upstream;
mod url;

pub use authority::Authority;
pub use fetch::why_unreachable;
pub use library::{Library, Problem, Store};
pub use server::{Answering, Server};
pub use upstream::Upstream;
