//! `bootpack-vm`: fetches, verifies and runs a bundle on a VM, and tells how that went.
//!
//! A run reads its bundle from a [`source`] and asks its [`platform`] about the machine. The
//! [`planner`] compares the bundle with the [`applied`] state, and the [`engine`] carries out the
//! plan and writes what happens to the [`journal`].

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod append_file;
pub mod applied;
pub mod cli;
mod clock;
mod commands;
mod console;
mod deadline;
mod downloads;
pub mod engine;
mod failure;
mod files;
mod identity;
pub mod journal;
mod mask;
mod migrations;
mod net;
mod nss;
mod panic;
mod paths;
pub mod planner;
pub mod platform;
mod process;
pub mod purpose;
mod rollout;
mod signals;
mod slurm_scripts;
pub mod source;
