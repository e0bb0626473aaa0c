//! Whole Debian guests, under `systemd-nspawn` ([`Container`]) and qemu ([`Vm`]).
//!
//! `tests/setup/guest.sh` builds what they boot from. A test starts with [`Rig::enter`], and
//! only then starts its servers and guests, all from the same thread.

mod case;
mod container;
mod disk;
mod guest;
mod vm;

use std::fs;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use crate::{Finished, tools};
pub use case::{Act, Case};
pub use container::Container;
pub use disk::{Bus, Disk};
pub use guest::Guest;
pub use vm::Vm;

/// Far more than any wait takes, even under emulation on a busy machine.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

/// While a test holds this, its thread and all that the thread starts have a network of their own
/// with only loopback, and a `/run` of their own in memory, where guests keep their disks.
pub struct Rig {
    cache: PathBuf,
    disks: PathBuf,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Rig {
    /// `None`, and a note that the test is skipped, where the guests are not built.
    #[track_caller]
    pub fn enter() -> Option<Self> {
        tools::cached("guest/vm/stamp")?;
        let cache = tools::cache().join("guest");
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS).expect("the rig needs root");
        let none = None::<&str>;
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
        mount(Some("tmpfs"), "/run", Some("tmpfs"), MsFlags::empty(), Some("mode=755")).unwrap();
        succeed(Command::new("ip").args(["link", "set", "lo", "up"]));
        Some(Self { cache, disks: "/run".into(), stays_on_its_thread: PhantomData })
    }

    /// For guests whose syncs are to take as long as on a real disk.
    pub fn with_disks_in(self, disks: PathBuf) -> Self {
        Self { disks, ..self }
    }

    fn new_folder(&self) -> PathBuf {
        let folder = self.disks.join(format!("guest-{:016x}", fastrand::u64(..)));
        fs::create_dir(&folder).unwrap();
        folder
    }
}

/// Polls until `ready` gives a value. `None` when that takes unreasonably long.
fn wait_for<T>(mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + LONGEST_WAIT;
    while Instant::now() < deadline {
        if let Some(value) = ready() {
            return Some(value);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    None
}

#[track_caller]
fn succeed(command: &mut Command) {
    Finished::of(command).success();
}

/// A command that gets `signal` when the test's thread ends, however that comes about.
fn bound_to_thread(program: &str, signal: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", signal, program]);
    command
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
