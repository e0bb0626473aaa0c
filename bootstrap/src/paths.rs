//! Where bootpack keeps things on a VM. `docs/contributors/architecture.md` lists them, with those
//! that steps keep.

use std::path::{Path, PathBuf};

use bootpack_runners::RunName;

/// The units run the first. The second is on every user's `PATH`, and on sudo's.
pub const COMMANDS: [&str; 2] = ["/usr/local/sbin/bootpack-vm", "/usr/bin/bootpack-vm"];

pub const STATE: &str = "/var/lib/bootpack";
/// The stub fills the first, or the second where /var is mounted noexec.
pub const BINARIES: [&str; 2] = ["/var/lib/bootpack/bin", "/usr/local/lib/bootpack/bin"];
pub const CACHE: &str = "/var/lib/bootpack/cache";
pub const JOURNALS: &str = "/var/lib/bootpack/journals";
pub const RECEIPT: &str = "/var/lib/bootpack/receipt.json";
pub const BAKE_UNFINISHED: &str = "/var/lib/bootpack/baking";
/// The names of the secrets that runs have fetched, so that later runs can mask them.
pub const SECRET_NAMES: &str = "/var/lib/bootpack/secret-names";
/// On a Slurm controller: a file for each node that an unfinished rollout has updated.
pub const ROLLOUT: &str = "/var/lib/bootpack/rollout";
/// Holds the files that /run had no room for. Links under /run lead here.
pub const OVERFLOW: &str = "/var/lib/bootpack/overflow";
/// A file for each run whose proxy has left something in the system's folders.
pub const ROUTE_TRACES: &str = "/var/lib/bootpack/routes";

pub const LOGS: &str = "/var/log/bootpack";

// A reboot empties /run, so nothing here can be mistaken for news of the next boot.
pub const RECORDS: &str = "/run/bootpack/runs";
pub const CONTROL: &str = "/run/bootpack/control";
pub const STUB_FAILURES: &str = "/run/bootpack/stub-failed";
/// A folder for each run that has a proxy. `downloads/login.sh` names it too.
pub const ROUTES: &str = "/run/bootpack/downloads";
pub const BAKING: &str = "/run/bootpack/baking";
pub const REBOOTING: &str = "/run/bootpack/rebooting";
pub const LAST_REPORT: &str = "/run/bootpack/last-report";
/// Exists from the start of an update until it changes something, or finds nothing to do.
pub const REFUSED_UPDATE: &str = "/run/bootpack/refused-update";
pub const NOTICE: &str = "/run/startup_script_msg";

pub fn journal(run: &RunName) -> PathBuf {
    format!("{JOURNALS}/{run}.jsonl").into()
}

/// It lies beside the journal, so that the two are copied or deleted together.
pub fn applied_state(run: &RunName) -> PathBuf {
    format!("{JOURNALS}/{run}.applied").into()
}

/// Says which files need not be read again. Without it, they are.
pub fn known_files(run: &RunName) -> PathBuf {
    format!("{CACHE}/{run}.known").into()
}

pub fn record(run: &RunName) -> PathBuf {
    format!("{RECORDS}/{run}.jsonl").into()
}

/// One of a run's files for this boot that only root may read, such as its `lock`.
pub fn control(run: &RunName, kind: &str) -> PathBuf {
    format!("{CONTROL}/{run}.{kind}").into()
}

pub fn logs(run: &RunName) -> PathBuf {
    Path::new(LOGS).join(run.as_str())
}

/// What `script_downloads` keeps: package lists, bodies, and a recording that is being made.
pub fn downloads(run: &RunName) -> PathBuf {
    format!("{STATE}/downloads/{run}").into()
}
