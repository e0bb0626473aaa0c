//! What Google's script runner, Slurm or a person reads: valid UTF-8, in short lines.

use std::fmt::Display;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bootpack_runners::process::backoff::stall_limit;
use nix::errno::Errno;
use nix::libc::{PIPE_BUF, STDERR_FILENO};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{deadline, mask};

/// Google's script runner closes the pipe at 64 KiB, and each invalid byte grows to three.
const LINE_BYTES: usize = 8 << 10;
/// It starts with a newline, since the line before it may have been cut.
const GAP: &str =
    "\nbootpack: this console was not read, so lines are missing; see bootpack-vm logs\n";

/// A longer wait for room means that the console is not just slow, and costs a step none of its time.
const READER_PAUSED: Duration = Duration::from_secs(1);

/// Whether standard output, and standard error, stayed full for too long.
static STALLED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

static STDOUT_IS_RESERVED: AtomicBool = AtomicBool::new(false);

/// For a command with a result of its own: progress goes to standard error from now on.
pub fn reserve_stdout() {
    STDOUT_IS_RESERVED.store(true, Ordering::Relaxed);
}

/// A boot's progress goes to standard output, since the script runner logs the other one as errors.
pub fn say(message: impl Display) {
    print(&own_lines("", message));
}

pub fn warn(message: impl Display) {
    send(io::stderr().lock().as_fd(), &own_lines("warning: ", message));
}

pub fn error(message: impl Display) {
    send(io::stderr().lock().as_fd(), &own_lines("error: ", message));
}

pub fn print(lines: &[String]) {
    match STDOUT_IS_RESERVED.load(Ordering::Relaxed) {
        true => send(io::stderr().lock().as_fd(), lines),
        false => send(io::stdout().lock().as_fd(), lines),
    }
}

/// Text that cannot drive a terminal.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', " ")
}

fn own_lines(label: &str, message: impl Display) -> Vec<String> {
    let text = format!("bootpack: {label}{}", mask::text(&message.to_string()));
    Lines::default().feed(text.as_bytes(), true)
}

/// A console that has gone away, or that nobody reads, is no reason to leave the machine half set up.
fn send(console: BorrowedFd, lines: &[String]) {
    if lines.is_empty() {
        return;
    }
    let is_stalled = &STALLED[usize::from(console.as_raw_fd() == STDERR_FILENO)];
    let mut text = String::new();
    if is_stalled.load(Ordering::Relaxed) {
        if !has_room(console, Duration::ZERO) {
            return;
        }
        is_stalled.store(false, Ordering::Relaxed);
        text += GAP;
    }
    text.extend(lines.iter().flat_map(|line| [line, "\n"]));
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        let start = Instant::now();
        let is_read = has_room(console, stall_limit());
        if start.elapsed() >= READER_PAUSED.min(stall_limit()) {
            deadline::extend_all(start.elapsed());
        }
        if !is_read {
            return is_stalled.store(true, Ordering::Relaxed);
        }
        // More than this could block, though there is room.
        match nix::unistd::write(console, &rest[..rest.len().min(PIPE_BUF)]) {
            Ok(written @ 1..) => rest = &rest[written..],
            Err(Errno::EAGAIN | Errno::EINTR) => {}
            _ => return,
        }
    }
}

fn has_room(console: BorrowedFd, patience: Duration) -> bool {
    let start = Instant::now();
    loop {
        let left = PollTimeout::try_from(patience.saturating_sub(start.elapsed()));
        let mut polled = [PollFd::new(console, PollFlags::POLLOUT)];
        match poll(&mut polled, left.unwrap_or(PollTimeout::MAX)) {
            Err(Errno::EINTR) => {}
            ready => return ready != Ok(0),
        }
    }
}

/// Cuts a stream of bytes into lines that are fit for the console.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], is_last: bool) -> Vec<String> {
        self.partial.extend_from_slice(bytes);
        let mut lines = Vec::new();
        let mut rest = &self.partial[..];
        while !rest.is_empty() {
            let (end, next) = match rest.iter().take(LINE_BYTES + 1).position(|&b| b == b'\n') {
                Some(end) => (end, end + 1),
                None if rest.len() > LINE_BYTES => {
                    let starts_character = |&at: &usize| rest[at] & 0xc0 != 0x80;
                    let end = (LINE_BYTES - 3..=LINE_BYTES).rfind(starts_character);
                    (end.unwrap_or(LINE_BYTES), end.unwrap_or(LINE_BYTES))
                }
                None if is_last => (rest.len(), rest.len()),
                None => break,
            };
            lines.push(presentable(&rest[..end]));
            rest = &rest[next..];
        }
        self.partial = rest.to_vec();
        lines
    }
}

fn presentable(line: &[u8]) -> String {
    // The Toolkit's wait-for-startup would take these words for the end of the script.
    (String::from_utf8_lossy(line).replace('\0', "\u{fffd}"))
        .replace("startup-script exit status", "startup-script exit-status")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_cut_between_characters() {
        let text = format!("a{}", "€".repeat(LINE_BYTES));
        let mut cutter = Lines::default();
        let mut lines: Vec<_> =
            text.as_bytes().chunks(1000).flat_map(|piece| cutter.feed(piece, false)).collect();
        lines.extend(cutter.feed(b"", true));
        assert!(lines.iter().all(|line| line.len() <= LINE_BYTES));
        assert_eq!(lines.concat(), text);
    }
}
