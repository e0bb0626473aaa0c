//! Running a script on a node, without a job.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::errors::{ErrorCode, WithCode};
use bootpack_bundle::path_segment;
use bootpack_runners::codes::{NODE_UNREACHABLE, SLURM_FAILED, TIMED_OUT};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use super::slurm;
use crate::{files, paths, process};

const LIST_RUNS: &str = r"shopt -s nullglob; printf '%s\n' /var/lib/bootpack/journals/*.jsonl";
const LIST_LIMIT: Duration = Duration::from_secs(120);
/// The node ends its own update when the time is up. This is for a node that no longer answers.
pub const GRACE: Duration = Duration::from_secs(60);
/// What `timeout` exits with.
const TIME_WAS_UP: i32 = 124;
/// The task gets nothing of this process's: not its variables, its limits or its folder.
const OPTIONS: [&str; 8] = [
    "--no-allocate",
    "--nodes=1",
    "--ntasks=1",
    "--export=NONE",
    "--propagate=NONE",
    "--chdir=/",
    "--mpi=none",
    "--quiet",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeError {
    pub code: Option<String>,
    pub message: String,
    pub step: Option<String>,
}

/// What a rollout uses of the result of `bootpack-vm update --json`.
#[derive(Deserialize)]
pub struct Updated {
    state: Option<String>,
    pub reboot_owed: Option<String>,
    error: Option<NodeError>,
}

pub struct Remote {
    srun: Child,
    printed: File,
    log: PathBuf,
    give_up_at: Instant,
}

impl NodeError {
    pub fn new(code: &ErrorCode, message: String) -> Self {
        Self { code: Some(code.name.to_owned()), message, step: None }
    }
}

impl Updated {
    pub fn is_unchanged(&self) -> bool {
        self.state.as_deref() == Some("unchanged")
    }
}

/// Holds what the node's last update printed.
pub fn log_path(node: &str) -> PathBuf {
    Path::new(paths::LOGS).join("rollout").join(format!("{}.log", path_segment(node)))
}

impl Remote {
    /// Read the result with [`Self::run_names`].
    pub fn list_runs(node: &str) -> Result<Self> {
        Self::start(node, &[LIST_RUNS], "", LIST_LIMIT)
    }

    /// Read the result with [`Self::updated`]. The stub can hold a password, so it is no argument.
    pub fn update(node: &str, stub: &str, limit: Duration) -> Result<Self> {
        let script =
            [include_str!("update-node.sh"), "rollout", &limit.as_secs().max(1).to_string()];
        Self::start(node, &script, stub, limit + GRACE)
    }

    fn start(node: &str, script: &[&str], input: &str, limit: Duration) -> Result<Self> {
        let in_memory = || memfd_create("srun", MFdFlags::MFD_CLOEXEC).map(File::from);
        let (mut given, printed, log) = (in_memory()?, in_memory()?, log_path(node));
        given.write_all(input.as_bytes()).and_then(|()| given.rewind())?;
        let _ = fs::rename(&log, process::older_log_path(&log));
        let srun = (slurm::command("srun").args(OPTIONS).arg(format!("--nodelist={node}")))
            .args(["/bin/bash", "-c"])
            .args(script)
            .stdin(given)
            .stdout(printed.try_clone()?)
            .stderr(files::append_private(&log)?)
            .spawn()
            .with_code(SLURM_FAILED, || "cannot start srun")?;
        Ok(Self { srun, printed, log, give_up_at: Instant::now() + limit })
    }

    pub fn has_ended(&mut self) -> bool {
        if Instant::now() > self.give_up_at {
            self.give_up();
        }
        !matches!(self.srun.try_wait(), Ok(None))
    }

    /// `srun` never notices a node that has vanished.
    pub fn give_up(&mut self) {
        let _ = self.srun.kill();
    }

    /// The names under which the node keeps the bundles that it has run.
    pub fn run_names(mut self) -> Result<Vec<String>, NodeError> {
        let (code, printed) = self.end();
        if code != Some(0) {
            return Err(self.no_result());
        }
        let names = printed.lines().filter_map(|it| it.rsplit('/').next()?.strip_suffix(".jsonl"));
        Ok(names.map(str::to_owned).collect())
    }

    /// A success needs both the exit status and the result to say so.
    pub fn updated(mut self) -> Result<Updated, NodeError> {
        let (code, printed) = self.end();
        // A site's TaskProlog can print lines before it.
        let json: Vec<_> = printed.lines().skip_while(|line| !line.starts_with('{')).collect();
        match (code, serde_json::from_slice::<Updated>(json.join("\n").as_bytes()).ok()) {
            (Some(TIME_WAS_UP), result) => Err(NodeError {
                step: result.and_then(|result| result.error?.step),
                ..NodeError::new(TIMED_OUT, "the update ran past --timeout".to_owned())
            }),
            (_, Some(Updated { error: Some(error), .. })) => Err(error),
            (Some(0), Some(it)) if it.is_unchanged() || it.state.as_deref() == Some("updated") => {
                Ok(it)
            }
            _ => Err(self.no_result()),
        }
    }

    fn end(&mut self) -> (Option<i32>, String) {
        let code = self.srun.wait().ok().and_then(|status| status.code());
        let printed = self.printed.rewind().and_then(|()| io::read_to_string(&self.printed));
        (code, printed.unwrap_or_default())
    }

    fn no_result(&self) -> NodeError {
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(3)..].join("; ");
        let said = if last.is_empty() { last } else { format!(": {last:.500}") };
        NodeError::new(NODE_UNREACHABLE, format!("the node gave no result{said}"))
    }
}
