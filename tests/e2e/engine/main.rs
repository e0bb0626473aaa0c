//! `bootpack-vm` under stress: bad networks, bad disks, kills, reboots and unruly runners.

mod cache;
mod commands;
mod drift;
mod faults;
mod files;
mod images;
mod kills;
mod nesting;
mod output;
mod own_folders;
mod platform;
mod policy;
mod preflight;
mod pruning;
mod reboots;
mod reports;
mod routes;
mod rules;
mod scripts;
mod secrets;
mod sequences;
mod site;
mod truthfulness;
mod update_kills;
mod updates;
mod versions;
