//! The host side of bootpack: read, validate, lower, sign, publish, audit.

pub mod cli;
pub mod spec;
