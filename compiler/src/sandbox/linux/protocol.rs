//! What the builder and the sandbox's process 1 say to each other, as lines of JSON on a socket.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sandbox::Trial;

/// Holds the trial. Other users can read a process's arguments, and a trial has secrets.
pub const TRIAL_VARIABLE: &str = "BOOTPACK_TRIAL";

/// Process 1's first message: nothing, or why there is no sandbox.
pub type Ready = Result<(), String>;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub output: Output,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Output {
    /// On the author's standard error.
    Shown,
    Captured,
    /// Shown, and with the author's standard input.
    Interactive,
    /// Standard output goes to the builder, with [`Channel::send_stream`].
    Streamed,
}

#[derive(Serialize, Deserialize)]
pub struct Done {
    pub success: bool,
    pub stdout: String,
}

/// This program, as the builder.
pub fn stage(trial: &Trial) -> Result<Command> {
    let mut command = Command::new("/proc/self/exe");
    command.arg("sandbox").env(TRIAL_VARIABLE, serde_json::to_string(trial)?);
    command.stdin(if trial.shell { Stdio::inherit() } else { Stdio::null() });
    Ok(command)
}

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        Ok(self.0.get_mut().write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
    }

    /// Sends pieces of bytes, each after a message with its length. An empty one ends them.
    pub fn send_stream(&mut self, mut stream: impl Read) -> Result<()> {
        let mut buffer = vec![0; 256 << 10];
        loop {
            let length = stream.read(&mut buffer).unwrap_or(0);
            self.send(&length)?;
            self.0.get_mut().write_all(&buffer[..length])?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    pub fn receive_stream(&mut self, mut target: impl Write) -> Result<()> {
        while let length @ 1.. = self.receive::<u64>().context("the sandbox has stopped sending")? {
            io::copy(&mut (&mut self.0).take(length), &mut target)?;
        }
        Ok(())
    }

    /// `None` once the other side is gone.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }
}
