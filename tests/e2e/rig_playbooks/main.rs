//! The tasks for packages, services and accounts, under a real systemd and with the real apt and dnf.

mod day_two;
mod differences;
mod differential;
mod node;
mod pair;
mod settled;
