//! The host side of bootpack: read, validate, lower, sign, publish, audit.

// These macros panic when the stream cannot be written. `console` has ones that do not.
#![cfg_attr(not(test), deny(clippy::print_stderr, clippy::print_stdout))]

pub mod audit;
pub mod cli;
pub mod codes;
pub mod compile;
pub mod console;
pub mod deployment;
pub mod executables;
pub mod files;
pub mod fleet;
pub mod gcp;
pub mod lower;
pub mod migrate;
pub mod parallel;
pub mod sandbox;
pub mod sarif;
pub mod signing;
pub mod spec;
pub mod store;
pub mod stub;
pub mod templates;
pub mod text;
