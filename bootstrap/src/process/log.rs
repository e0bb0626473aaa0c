//! A step's log file, within a bounded amount of disk.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use bootpack_bundle::path_segment;
use bootpack_runners::disk::mounts;
use bootpack_runners::{RunName, disk};

use crate::{console, files, mask, paths};

const FILE_BYTES: u64 = 16 << 20;
/// The logs stay within 256 MiB: a trim leaves room for eight processes to write until their next.
const AFTER_TRIM_BYTES: u64 = (256 << 20) - 8 * BETWEEN_TRIMS_BYTES;
const BETWEEN_TRIMS_BYTES: u64 = 4 << 20;
const TAIL_LINES: usize = 20;
const TAIL_LINE_CHARACTERS: usize = 300;

static WRITTEN_SINCE_TRIM: AtomicU64 = AtomicU64::new(0);

/// The log of what happens outside any step, such as undoing an option.
pub const OUTSIDE_STEPS: &str = "bootpack";

pub fn log_path(run: &RunName, step: &str) -> PathBuf {
    paths::logs(run).join(format!("{}.log", path_segment(&step.replacen(':', ".", 1))))
}

/// Holds what came before: the step's previous run, or the earlier part of a very long output.
pub fn older_log_path(log: &Path) -> PathBuf {
    log.with_extension("log.old")
}

/// Removes the oldest logs. A link or a mount among the runs' folders is not ours to tidy.
pub fn trim_logs() {
    let folders = disk::entries(paths::LOGS).filter(|folder| !folder.is_symlink());
    let logs =
        folders.flat_map(disk::entries).filter(|path| files::has_extension(path, &["log", "old"]));
    let mut oldest = files::oldest_beyond(AFTER_TRIM_BYTES, logs);
    if !oldest.is_empty()
        && let Ok(mounts) = mounts::table()
    {
        let is_mounted = |folder: PathBuf| mounts.iter().any(|mount| mount.target == folder);
        oldest.retain(|log| {
            !log.parent().and_then(|folder| folder.canonicalize().ok()).is_some_and(is_mounted)
        });
        files::remove_all(oldest);
    }
}

/// Where one step's output goes, besides the console.
pub struct StepOutput {
    pub log: StepLog,
    tail: VecDeque<String>,
}

impl StepOutput {
    pub fn begin(run: &RunName, step: &str) -> Self {
        Self { log: StepLog::begin(log_path(run, step)), tail: VecDeque::new() }
    }

    /// For looking at the machine, which must not replace the log of the step's last run.
    pub fn unlogged() -> Self {
        Self { log: StepLog::resume(PathBuf::new()), tail: VecDeque::new() }
    }

    /// A line of bootpack's own, for the log alone.
    pub fn note(&mut self, line: &str) {
        self.log.write(format!("bootpack: {}\n", mask::text(line)).as_bytes());
    }

    pub fn extend_tail(&mut self, lines: &[String]) {
        let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        self.tail.extend(last.iter().map(|line| line.chars().take(TAIL_LINE_CHARACTERS).collect()));
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_LINES));
    }

    /// The last lines that the step printed.
    pub fn tail(&self) -> Vec<String> {
        self.tail.iter().cloned().collect()
    }
}

/// The file is made at the first output. Trouble with it never fails the step.
pub struct StepLog {
    /// Empty for output that is not kept.
    pub path: PathBuf,
    pub file: Option<File>,
    size: u64,
    is_broken: bool,
}

impl StepLog {
    fn begin(path: PathBuf) -> Self {
        let _ = fs::rename(&path, older_log_path(&path));
        Self::resume(path)
    }

    pub fn resume(path: PathBuf) -> Self {
        Self { path, file: None, size: 0, is_broken: false }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if !bytes.is_empty()
            && !self.path.as_os_str().is_empty()
            && let Err(error) = self.append(bytes)
            && !self.is_broken
        {
            self.is_broken = true;
            console::warn(format!("cannot write {}: {error:#}", self.path.display()));
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.size + bytes.len() as u64 > FILE_BYTES {
            let older = older_log_path(&self.path);
            let _ = fs::rename(&self.path, &older);
            (self.file, self.size) = (None, 0);
            self.append(
                format!("bootpack: this log goes on from {}\n", older.display()).as_bytes(),
            )?;
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = files::append_private(&self.path)?;
                self.size = file.metadata()?.len();
                self.file.insert(file)
            }
        };
        self.size += bytes.len() as u64;
        if WRITTEN_SINCE_TRIM.fetch_add(bytes.len() as u64, Ordering::Relaxed)
            >= BETWEEN_TRIMS_BYTES
        {
            WRITTEN_SINCE_TRIM.store(0, Ordering::Relaxed);
            trim_logs();
        }
        Ok(file.write_all(bytes)?)
    }
}
