//! What a process does before it may run steps, and how it ends afterwards.

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_runners::codes::NOT_ROOT;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};

use super::lineage;
use super::request::RunRequest;
use super::watchdog::Watchdog;
use crate::{mask, process, signals};

pub enum Exit {
    Code(ExitCode),
    /// The machine is going down for a reboot, so the stub must not return.
    Shutdown(Signal),
}

/// Dropping it ends the watchdog.
pub struct Session {
    watchdog: Option<Watchdog>,
}

impl Session {
    /// This forks, so it must be called before any thread has started. `request` is `None` for a
    /// command that has yet to find out its bundle.
    pub fn start(request: Option<&RunRequest>) -> Result<Self> {
        ensure_with!(nix::unistd::geteuid().is_root(), NOT_ROOT, "bootpack-vm must run as root");
        umask(Mode::from_bits_truncate(0o022));
        env::set_current_dir("/")?;
        hide_inherited_secrets();
        let watchdog = Watchdog::start(request);
        signals::catch()?;
        process::adopt_orphans();
        process::has_lost_a_caller();
        Ok(Self { watchdog })
    }

    pub fn end(self, exit: Exit) -> ExitCode {
        drop(self.watchdog);
        match exit {
            Exit::Code(code) => code,
            Exit::Shutdown(signal) => signals::die_of(signal),
        }
    }
}

fn hide_inherited_secrets() {
    let names = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "BOOTPACK_PROXY"];
    let proxies = names.into_iter().filter_map(|name| env::var(name).ok());
    proxies.for_each(|url| mask::hide_password_in(&url));
    for name in env::var(lineage::MASKED).unwrap_or_default().split_whitespace() {
        mask::hide(env::var_os(name).unwrap_or_default().as_encoded_bytes());
    }
}
