//! The tasks for packages, services and accounts, under a real systemd and with the real apt and dnf.

mod differential;
mod node;
mod pair;
mod settled;
