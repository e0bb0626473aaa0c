//! The author's input for a shell in the sandbox, which never gets the author's own terminal or file.

use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::process::{Child, Command};
use std::{env, mem, thread};

use anyhow::Result;
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, Termios, cfmakeraw, tcgetattr, tcsetattr};

/// Dropping it puts the author's terminal back as it was.
pub struct RawMode(Termios);

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0);
    }
}

pub fn piped_input() -> Result<PipeReader> {
    let (reader, writer) = io::pipe()?;
    pass_input_to(writer);
    Ok(reader)
}

/// Starts the command on a terminal of the sandbox's own, and returns what that shows.
pub fn on_terminal(mut command: Command) -> Result<(Child, File, RawMode)> {
    let usual = tcgetattr(io::stdin())?;
    // SAFETY: winsize is plain C data, for which all zeroes is a valid value.
    let mut size: Winsize = unsafe { mem::zeroed() };
    // SAFETY: TIOCGWINSZ writes one winsize, which outlives the call.
    unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCGWINSZ, &mut size) };
    let pty = openpty(&size, &usual)?;
    command.env("HOME", "/root").envs(env::var_os("TERM").map(|name| ("TERM", name)));
    command.stdin(pty.slave.try_clone()?).stdout(pty.slave.try_clone()?).stderr(pty.slave);
    let (child, screen) = (command.spawn()?, File::from(pty.master));
    let mut raw = usual.clone();
    cfmakeraw(&mut raw);
    tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw)?;
    pass_input_to(screen.try_clone()?);
    Ok((child, screen, RawMode(usual)))
}

fn pass_input_to(mut to: impl Write + Send + 'static) {
    thread::spawn(move || io::copy(&mut io::stdin(), &mut to));
}
