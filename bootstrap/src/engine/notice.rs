//! Tells users who are logged in, or who log in later, that the machine is not ready.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use bootpack_bundle::Attributes;
use bootpack_bundle::report::{Report, State};
use bootpack_runners::disk;
use nix::libc;

use crate::journal::records;
use crate::paths;

const PROFILE_SCRIPT: &str = "/etc/profile.d/bootpack-notice.sh";
const RUNNING: &str = "WARNING: this machine's start-up script is still running, so software and \
                       filesystems may be missing. To follow it: bootpack-vm status --wait\n";

pub fn install_profile_script() -> Result<()> {
    disk::write_bytes(
        Path::new(PROFILE_SCRIPT),
        include_bytes!("notice.sh"),
        &Attributes::default(),
    )
    .map(drop)
}

pub fn running() {
    publish(RUNNING, RUNNING);
}

/// One bundle's success does not hide the failure of another.
pub fn ended(name: &str, own: &Report) {
    let others = records::status(Some(name)).map(|status| status.runs).unwrap_or_default();
    let all = || [own].into_iter().chain(&others);
    if let Some(failed) = all().find(|report| report.state == State::Failed) {
        let error = failed.error.as_deref().unwrap_or_default().replace(char::is_control, " ");
        let text = format!(
            "ERROR: this machine's start-up script failed: {error}\nFor more: bootpack-vm status\n"
        );
        publish(&text, &text);
    } else if all().all(|report| report.state == State::Succeeded) {
        publish("", "This machine's start-up script has finished.\n");
    }
}

fn publish(notice: &str, broadcast: &str) {
    let _ = fs::write(paths::NOTICE, notice);
    if anyone_is_logged_in() {
        let mut wall = Command::new("wall");
        let _ = wall
            .arg(broadcast)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
    }
}

/// Looks where `wall` would, which at boot saves starting it.
fn anyone_is_logged_in() -> bool {
    let is_login = |entry: &[u8]| entry.starts_with(&libc::USER_PROCESS.to_ne_bytes());
    paths::entries("/run/systemd/sessions").next().is_some()
        || fs::read("/run/utmp")
            .is_ok_and(|utmp| utmp.chunks(size_of::<libc::utmpx>()).any(is_login))
}
