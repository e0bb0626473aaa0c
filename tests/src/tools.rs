//! Outside programs and images that `tests/setup` installs.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;

use crate::{Author, Finished};

/// Each with its commit, as in `tests/setup/earlier-releases.sh`.
pub const FIRST_RELEASE: (&str, &str) = ("first", "e5bc957");
pub const SECOND_RELEASE: (&str, &str) = ("second", "1f92910");

pub fn cache() -> PathBuf {
    let default = || env::home_dir().unwrap_or_default().join(".cache/bootpack-tests");
    env::var_os("BOOTPACK_TEST_CACHE").map_or_else(default, PathBuf::from)
}

/// The top of the checkout.
pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}

/// A program from the cache, or else from `PATH`. When it is missing the test should return early.
#[track_caller]
pub fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let cached = ["conda/bin", "ansible-usual/bin", "venv/bin"].map(|folder| cache().join(folder));
    let mut candidates = cached.into_iter().chain(env::split_paths(&path)).map(|f| f.join(program));
    let found = candidates.find(|candidate| candidate.is_file());
    if found.is_none() {
        skip(program);
    }
    found
}

/// A file or folder in the cache. When it is missing the test should return early.
#[track_caller]
pub fn cached(name: &str) -> Option<PathBuf> {
    let path = cache().join(name);
    if !path.exists() {
        skip(name);
        return None;
    }
    Some(path)
}

/// A folder of other people's files beside the checkout. No set-up installs it, so CI may lack it too.
pub fn shared(name: &str) -> Option<PathBuf> {
    let found = checkout().join("../shared").join(name).canonicalize();
    found.inspect_err(|_| say_skipped(&format!("../shared/{name} is not there"))).ok()
}

/// A checkout of the Cluster Toolkit. No set-up installs one, so CI may lack it too.
pub fn toolkit() -> Option<PathBuf> {
    let named = env::var_os("BOOTPACK_TEST_TOOLKIT").filter(|path| !path.is_empty());
    if named.is_none() {
        say_skipped("BOOTPACK_TEST_TOOLKIT names no checkout of the Cluster Toolkit");
    }
    Some(checkout().join(named?).canonicalize().expect("BOOTPACK_TEST_TOOLKIT names no folder"))
}

/// Says that the running test is skipped, past the harness's capture. Under CI nothing may be.
#[track_caller]
fn skip(missing: &str) {
    let under_ci = env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(!under_ci, "{missing} is missing, and tests/setup should have installed it");
    say_skipped(&format!("{missing} is not installed"));
}

fn say_skipped(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}

/// The `bootpack` of an earlier release, in the profile `debug` or `release`. A shallow clone or a
/// source tarball cannot build it, so there the test is skipped even under CI.
#[track_caller]
pub fn earlier_release((name, commit): (&str, &str), profile: &str) -> Option<PathBuf> {
    let program = format!("{name}-release/{profile}/bootpack");
    let mut git = Command::new("git");
    git.current_dir(checkout()).args(["cat-file", "-e", commit]);
    if !cache().join(&program).exists() && !git.output().is_ok_and(|git| git.status.success()) {
        say_skipped(&format!("this checkout lacks the commit {commit}"));
        return None;
    }
    cached(&program)
}

/// Stops a test that was started without `tests/isolate`, before it can reach another host.
#[track_caller]
pub(crate) fn require_isolation() {
    let mut interfaces = getifaddrs().expect("cannot list the network interfaces");
    let is_isolated = interfaces.all(|interface| {
        let flags = interface.flags;
        flags.contains(InterfaceFlags::IFF_LOOPBACK) || !flags.contains(InterfaceFlags::IFF_UP)
    });
    assert!(is_isolated, "this test needs a network with no way out: start it with tests/run");
}

/// The document that Chromium builds from a page, as its standard output.
#[track_caller]
pub fn chromium_dom(user: &Author, chromium: &Path, page: &Path) -> Finished {
    let mut command = user.program("unshare");
    // With no network, since a browser calls home. Its own sandbox refuses to run as root.
    command.arg("--net").arg(chromium).args(["--headless", "--disable-gpu", "--no-sandbox"]);
    Finished::of(command.arg("--dump-dom").arg(page)).success()
}
