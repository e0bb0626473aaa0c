//! Runs one program to its end, passing on its output as it comes.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_runners::codes::PROGRAM_NOT_STARTED;
use bootpack_runners::{Finished, Output, Program};
use nix::libc;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::Pid;

use super::environment::Environment;
use super::log::StepOutput;
use super::spawn::spawn;
use super::{drain, family};
use crate::console::{self, Lines};
use crate::deadline::{Deadline, Halt, readable};
use crate::mask::Masker;
use crate::{clock, signals};

/// How long to wait for the last output of a `tee` that the program left behind.
const LINGER: Duration = Duration::from_millis(100);
/// The most that a pipe can hold: all that may be the program's own once it has ended.
const PIPE_BYTES: usize = 1 << 20;
const RECENT_BYTES: usize = 16 << 10;

struct Stream {
    /// `None` after its end.
    pipe: Option<PipeReader>,
    kept: Vec<u8>,
    masker: Masker,
    lines: Lines,
}

struct Relay<'a> {
    streams: Vec<Stream>,
    output: Output,
    step: &'a mut StepOutput,
    relayed: usize,
}

pub fn supervise(
    program: &Program,
    environment: &Environment,
    deadline: Deadline,
    depth: u32,
    step: &mut StepOutput,
) -> Result<Finished> {
    deadline.check()?;
    let started_at = clock::uptime();
    let (pid, pipes) = start(program, environment)
        .with_code(PROGRAM_NOT_STARTED, || format!("cannot start {}", program.name()))?;
    let stream = |pipe| Stream {
        pipe: Some(pipe),
        kept: Vec::new(),
        masker: Masker::default(),
        lines: Lines::default(),
    };
    let streams = pipes.into_iter().map(stream).collect();
    let mut relay = Relay { streams, output: program.output, step, relayed: 0 };
    let ending = relay.until_exit(pid, deadline);
    if let Err(error) = &ending {
        let signal = if let Some(Halt::Signal(signal)) = error.downcast_ref() {
            *signal
        } else {
            Signal::SIGTERM
        };
        family::end_program(pid, started_at, signal, depth, |pause| _ = relay.pump(pause));
        collect(pid);
    }
    let mut kept = relay.finish().into_iter();
    Ok(Finished {
        status: ending?,
        stdout: kept.next().unwrap_or_default(),
        stderr: kept.next().unwrap_or_default(),
    })
}

/// Streamed outputs share a pipe, which keeps their lines in order.
fn start(program: &Program, environment: &Environment) -> io::Result<(Pid, Vec<PipeReader>)> {
    let (output, output_end) = io::pipe()?;
    // A script that changes user must still be able to open /dev/stdout.
    fchmod(&output_end, Mode::from_bits_truncate(0o622))?;
    let errors = (program.output == Output::Captured).then(io::pipe).transpose()?;
    let errors_end = errors.as_ref().map_or(&output_end, |(_, end)| end);
    let pid =
        spawn(program, environment, [None, Some(output_end.as_fd()), Some(errors_end.as_fd())])?;
    Ok((pid, [output].into_iter().chain(errors.map(|(errors, _)| errors)).collect()))
}

/// Collects every child that has ended, adopted orphans too, and returns the status of `wanted`
/// if it is among them. nix's `waitpid` fails on a real-time signal.
fn collect(wanted: Pid) -> Option<ExitStatus> {
    let (mut status, mut found) = (0, None);
    // SAFETY: `status` outlives the call.
    while let pid @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
        found = found.or((pid == wanted.as_raw()).then(|| ExitStatus::from_raw(status)));
    }
    found
}

impl Relay<'_> {
    fn open_pipes(&self) -> Vec<BorrowedFd<'_>> {
        self.streams.iter().filter_map(|stream| Some(stream.pipe.as_ref()?.as_fd())).collect()
    }

    fn until_exit(&mut self, pid: Pid, deadline: Deadline) -> Result<ExitStatus> {
        loop {
            let mut sources = self.open_pipes();
            let child_ended = sources.len();
            sources.extend(signals::child_pipe());
            let ready = deadline.wait(&sources, Duration::MAX)?;
            self.read(&ready);
            if ready[child_ended] {
                signals::empty_child_pipe();
                if let Some(status) = collect(pid) {
                    // In a shutdown it gets the signal when we do, and may then exit 0 with its work undone.
                    Deadline::NONE.check()?;
                    return Ok(status);
                }
            }
        }
    }

    /// Whether anything came within `longest`.
    fn pump(&mut self, longest: Duration) -> bool {
        let ready = readable(&self.open_pipes(), longest);
        self.read(&ready);
        ready.contains(&true)
    }

    /// `ready` has one entry for each open pipe.
    fn read(&mut self, ready: &[bool]) {
        let open = self.streams.iter_mut().filter(|stream| stream.pipe.is_some());
        for (stream, _) in open.zip(ready).filter(|(_, ready)| **ready) {
            let mut buffer = [0; 16 << 10];
            let count =
                stream.pipe.as_ref().and_then(|mut pipe| pipe.read(&mut buffer).ok()).unwrap_or(0);
            if count == 0 {
                stream.pipe = None;
            }
            self.relayed += count;
            stream.kept.extend_from_slice(&buffer[..count]);
            if self.output == Output::Streamed {
                stream.kept.drain(..stream.kept.len().saturating_sub(RECENT_BYTES));
                let masked = stream.masker.feed(&buffer[..count], count == 0);
                self.step.log.write(&masked);
                show(&stream.lines.feed(&masked, count == 0), self.step);
            }
        }
    }

    /// Reads what is left, and passes on the pipes that a background job still holds.
    fn finish(mut self) -> Vec<Vec<u8>> {
        let (start, enough) = (Instant::now(), self.relayed + 2 * PIPE_BYTES);
        while !self.open_pipes().is_empty() && self.relayed < enough {
            let left = LINGER.saturating_sub(start.elapsed());
            if !self.pump(left) && left.is_zero() {
                break;
            }
        }
        let streams = std::mem::take(&mut self.streams);
        let close = |mut stream: Stream| {
            if let Some(pipe) = &stream.pipe {
                show(&stream.lines.feed(b"", true), self.step);
                let log = self.step.log.path.display();
                match drain::hand_over(pipe, &self.step.log.path, stream.masker) {
                    Ok(()) => {
                        console::say(format!("a background job goes on; its output goes to {log}"))
                    }
                    Err(error) => {
                        console::warn(format!("cannot follow a background job's output: {error:#}"))
                    }
                }
            }
            stream.kept
        };
        streams.into_iter().map(close).collect()
    }
}

fn show(lines: &[String], step: &mut StepOutput) {
    console::print(lines);
    step.extend_tail(lines);
}
