//! Running programs, waiting and logging on behalf of a step.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::errors::WithCode;

use crate::codes::PROGRAM_NOT_STARTED;
use crate::process::program::{Finished, Output, Program};

pub trait Supervisor {
    /// One line for the console and the step's log. Secrets and the proxy's password are masked.
    fn log(&self, line: &str);

    /// Runs a program to its end, with no input. Any exit status is `Ok`. An error means that it
    /// could not start, the step's time ran out or the run was told to stop: pass it on.
    fn run(&self, program: &Program) -> Result<Finished>;

    /// Fails early when the step's time runs out or the run is told to stop.
    fn sleep(&self, duration: Duration) -> Result<()>;

    /// [`Supervisor::run`], but any status except 0 is an error that names the program.
    fn run_checked(&self, program: &Program) -> Result<Finished> {
        self.run(program)?.require_success(&program.name())
    }

    fn warn(&self, line: &str) {
        self.log(&format!("warning: {line}"));
    }
}

/// For a command that systemd starts. systemd keeps its log and limits its time.
pub struct Unsupervised;

impl Supervisor for Unsupervised {
    fn log(&self, line: &str) {
        let _ = writeln!(io::stderr(), "{line}");
    }

    fn run(&self, program: &Program) -> Result<Finished> {
        let mut command = Command::new(&program.path);
        command.args(&program.args).envs(&program.env).stdin(Stdio::null());
        command.current_dir(&program.folder);
        if program.output == Output::Streamed {
            command.stdout(Stdio::inherit()).stderr(Stdio::inherit());
        }
        let done = (command.output())
            .with_code(PROGRAM_NOT_STARTED, || format!("cannot start {}", program.name()))?;
        Ok(Finished { status: done.status, stdout: done.stdout, stderr: done.stderr })
    }

    fn sleep(&self, duration: Duration) -> Result<()> {
        thread::sleep(duration);
        Ok(())
    }
}
