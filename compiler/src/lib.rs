//! The host side of bootpack: read, validate, lower, sign, publish, audit.

pub mod cli;
pub mod compile;
pub mod describe;
pub mod executables;
pub mod lower;
pub mod options;
pub mod signing;
pub mod spec;
pub mod stub;
pub mod templates;
pub mod text;
