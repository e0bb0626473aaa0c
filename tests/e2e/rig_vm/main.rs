//! The cases that need a whole machine: disks, Docker, reboots, power cuts and images.

mod images;
mod isolation;
mod local_ssd;
mod packer;
mod reboots;

use bootpack_tests::rig::Act;

/// Until this, the script runner might still pick up a stub that is published.
const NO_SCRIPT_RAN: Act = Act::Shows("Finished google-startup-scripts.service");
