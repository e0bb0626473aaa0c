//! A step's log file, within a bounded amount of disk.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bootpack_bundle::path_segment;

use crate::{console, paths};

const FILE_BYTES: u64 = 16 << 20;
const ALL_LOGS_BYTES: u64 = 256 << 20;
/// Logs smaller than this wait for the next run to be counted.
const WORTH_TRIMMING: u64 = 256 << 10;
const TAIL_LINES: usize = 20;
const TAIL_LINE_CHARACTERS: usize = 300;

/// The log of what happens outside any step, such as undoing an option.
pub const OUTSIDE_STEPS: &str = "bootpack";

pub fn log_path(run: &str, step: &str) -> PathBuf {
    format!("{}/{run}/{}.log", paths::LOGS, path_segment(&step.replacen(':', ".", 1))).into()
}

/// Holds what came before: the step's previous run, or the earlier part of a very long output.
pub fn older_log_path(log: &Path) -> PathBuf {
    log.with_extension("log.old")
}

pub fn trim_logs() {
    paths::trim(paths::entries(paths::LOGS).flat_map(paths::entries), ALL_LOGS_BYTES);
}

/// The last lines that the current step printed.
#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<VecDeque<String>>>);

impl Tail {
    fn held(&self) -> MutexGuard<'_, VecDeque<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn extend(&self, lines: &[String]) {
        let mut held = self.held();
        let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        held.extend(last.iter().map(|line| line.chars().take(TAIL_LINE_CHARACTERS).collect()));
        let excess = held.len().saturating_sub(TAIL_LINES);
        held.drain(..excess);
    }

    pub fn lines(&self) -> Vec<String> {
        self.held().iter().cloned().collect()
    }

    pub fn clear(&self) {
        self.held().clear();
    }
}

/// The file is made at the first output. Trouble with it never fails the step.
pub struct StepLog {
    pub path: PathBuf,
    file: Option<File>,
    size: u64,
    is_broken: bool,
}

impl StepLog {
    pub fn begin(path: PathBuf) -> Self {
        let _ = fs::rename(&path, older_log_path(&path));
        Self::resume(path)
    }

    pub fn resume(path: PathBuf) -> Self {
        Self { path, file: None, size: 0, is_broken: false }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if !bytes.is_empty()
            && let Err(error) = self.append(bytes)
            && !self.is_broken
        {
            self.is_broken = true;
            console::warn(format!("cannot write {}: {error}", self.path.display()));
        }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.size >= FILE_BYTES {
            let older = older_log_path(&self.path);
            let _ = fs::rename(&self.path, &older);
            (self.file, self.size) = (None, 0);
            trim_logs();
            self.append(
                format!("bootpack: this log goes on from {}\n", older.display()).as_bytes(),
            )?;
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = paths::append_private(&self.path)?;
                self.size = file.metadata()?.len();
                self.file.insert(file)
            }
        };
        self.size += bytes.len() as u64;
        file.write_all(bytes)
    }
}

impl Drop for StepLog {
    fn drop(&mut self) {
        if self.size >= WORTH_TRIMMING {
            trim_logs();
        }
    }
}
