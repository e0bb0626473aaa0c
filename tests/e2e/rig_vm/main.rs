//! The cases that need a whole machine: disks, Docker, reboots, power cuts and images.

mod isolation;
