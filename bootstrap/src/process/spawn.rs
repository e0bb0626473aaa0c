//! Starting a program in a session of its own, without the cost of a fork.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

use bootpack_runners::Program;
use nix::fcntl::OFlag;
use nix::libc;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::Mode;
use nix::unistd::Pid;

use super::environment::Environment;

/// `streams` are its input, output and error output; `None` is /dev/null.
pub fn spawn(
    program: &Program,
    environment: &Environment,
    streams: [Option<BorrowedFd>; 3],
) -> io::Result<Pid> {
    let path = environment.find(&program.path, &program.env)?;
    let words = [&program.path].into_iter().chain(&program.args);
    let words: Vec<_> =
        words.map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
    let mut extra = program.env.clone();
    extra.insert("PWD".into(), program.folder.clone().into());
    let variables: Vec<_> = (environment.with(&extra))
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect::<Result<_, _>>()?;

    let mut actions = PosixSpawnFileActions::init()?;
    for (number, stream) in (0..).zip(streams) {
        match stream {
            Some(fd) => actions.add_dup2(fd.as_raw_fd(), number)?,
            None => actions.add_open(number, "/dev/null", OFlag::O_RDWR, Mode::empty())?,
        }
    }
    let mut attributes = PosixSpawnAttr::init()?;
    // Rust ignores SIGPIPE, and pipelines depend on it.
    attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
    let new_session = PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into());
    attributes.set_flags(new_session | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF)?;
    // The child takes our working folder. Our other threads use only absolute paths.
    std::env::set_current_dir(&program.folder)?;
    let child = posix_spawn(&path, &actions, &attributes, &words, &variables);
    std::env::set_current_dir("/")?;
    Ok(child?)
}
