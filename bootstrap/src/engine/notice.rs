//! Tells users who are logged in, or who log in later, that the machine is not ready.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use bootpack_bundle::report::State;
use bootpack_runners::disk;
use nix::libc;

use crate::journal::{Run, records};
use crate::{files, paths};

const PROFILE_SCRIPT: &str = "/etc/profile.d/bootpack-notice.sh";
const RUNNING: &str = "WARNING: this machine's start-up script is still running, so software and \
                       filesystems may be missing. To follow it: bootpack-vm status --wait\n";

/// Every boot puts it right, so it needs no sync, for which the first boot would have to wait.
pub fn install_profile_script() -> Result<()> {
    let path = Path::new(PROFILE_SCRIPT);
    let text = include_bytes!("notice.sh");
    if fs::read(path).is_ok_and(|found| found == text) {
        return Ok(());
    }
    let written = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| files::replace_with(path, |draft| fs::write(draft, text)));
    written.with_context(|| format!("cannot write {PROFILE_SCRIPT}"))
}

pub fn running() {
    write(RUNNING);
    broadcast(RUNNING);
}

/// Makes the notice fit all runs of this boot, so that one's success does not hide another's
/// failure. `own` is the caller's run, whose record may not have been written.
pub fn update(own: Option<&Run>) {
    let others = records::status(own.map(Run::name)).map(|status| status.runs).unwrap_or_default();
    let all = || own.map(Run::report).into_iter().chain(&others);
    if let Some(failed) = all().find(|report| report.state == State::Failed) {
        let error = failed.error.as_deref().unwrap_or_default().replace(char::is_control, " ");
        let text = format!(
            "ERROR: this machine's start-up script failed: {error}\nFor more: bootpack-vm status\n"
        );
        write(&text);
        broadcast(&text);
    } else if all().all(|report| report.state == State::Succeeded) {
        write("");
        broadcast("This machine's start-up script has finished.\n");
    } else {
        write(RUNNING);
    }
}

fn write(notice: &str) {
    // Writing in place needs no new file, which a /run that is out of inodes cannot make.
    if files::write_for_this_boot(Path::new(paths::NOTICE), notice.as_bytes(), 0o644).is_err() {
        let _ = fs::write(paths::NOTICE, notice);
    }
}

fn broadcast(text: &str) {
    if anyone_is_logged_in() {
        let mut wall = Command::new("wall");
        let _ = wall
            .arg(text)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
    }
}

/// Looks where `wall` would, which at boot saves starting it.
fn anyone_is_logged_in() -> bool {
    let is_login = |entry: &[u8]| entry.starts_with(&libc::USER_PROCESS.to_ne_bytes());
    disk::entries("/run/systemd/sessions").next().is_some()
        || fs::read("/run/utmp")
            .is_ok_and(|utmp| utmp.chunks(size_of::<libc::utmpx>()).any(is_login))
}
