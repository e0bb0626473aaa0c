//! The lines of a journal.

use anyhow::{Result, ensure};
use bootpack_bundle::report::{Report, State, StepReport};
use bootpack_bundle::{Digest, PublicKey};
use serde::{Deserialize, Serialize};

/// Raised only for a change that an older bootpack-vm must not read past.
pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Format(u32),
    Began(Box<Began>),
    StepBegan { id: String, start_ms: u64 },
    StepEnded(StepReport),
    Done(Done),
    Ended(Ended),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Began {
    /// Names the run's journal, lock and folders.
    pub name: String,
    pub report: Report,
    pub store: String,
    pub signer: PublicKey,
    /// A `ProcessId`.
    pub executor: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
}

/// The step that started a nested run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    pub run: String,
    pub step: String,
    pub outermost_run: String,
}

/// A step that is not to run again on this instance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Done {
    pub instance_id: String,
    pub id: String,
    pub fingerprint: Digest,
    /// It asked for a reboot, which makes it a `once` step whatever the manifest says.
    #[serde(default)]
    pub rebooted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub state: State,
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log_tail: Vec<String>,
    /// A signal ended the run, as one does at a shutdown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
}

impl Event {
    pub fn to_line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("an event has only string keys");
        line.push(b'\n');
        line
    }
}

/// Passes over what is not an event, such as a line torn by a power cut or the zeros after it.
pub fn parse(bytes: &[u8]) -> Result<Vec<Event>> {
    let lines = bytes.split(|&byte| byte == b'\n' || byte == 0).filter(|line| !line.is_empty());
    let events: Vec<Event> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    for event in &events {
        if let Event::Format(format) = event {
            ensure!(
                *format <= FORMAT,
                "it has format {format}, and this bootpack-vm reads format {FORMAT}: publish with a newer bootpack"
            );
        }
    }
    Ok(events)
}
