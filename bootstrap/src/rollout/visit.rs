//! A visit to a node, without a job. `visit.sh` is its other end.
//!
//! The node says what it runs, takes a stub, gives the update's result, and may be told to reboot.
//! That is one `srun`, since each one runs the site's Prolog.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::errors::{ErrorCode, WithCode};
use bootpack_bundle::path_segment;
use bootpack_runners::codes::{NODE_UNREACHABLE, REBOOT_OWED, SLURM_FAILED, TIMED_OUT};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::{Deserialize, Serialize};

use super::slurm;
use crate::{files, paths, process};

/// The site's Prolog and Epilog get at least this long, whatever `--timeout` is.
const LEAST_GREETING_LIMIT: Duration = Duration::from_secs(120);
/// How long a node may be kept waiting for an order. The node itself waits twice as long.
const ORDER_LIMIT: Duration = Duration::from_secs(3600);
/// The node ends its own update when the time is up. This is for a node that no longer answers.
pub const GRACE: Duration = Duration::from_secs(60);
const FAREWELL_LIMIT: Duration = Duration::from_secs(3);
/// What `timeout` exits with.
const TIME_WAS_UP: &str = "124";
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

/// What a node says of itself.
#[derive(Debug, Default)]
pub struct Greeting {
    pub boot_id: String,
    /// The bundles that it has run, each as `DEPLOYMENT/NAME[@ROLE]`.
    pub bundles: Vec<String>,
    /// The paths of the start-up scripts that Slurm has copied to it.
    pub script_paths: Vec<PathBuf>,
    /// Their text.
    pub script: String,
}

/// What a rollout uses of the result of `bootpack-vm update --json`.
#[derive(Default, Deserialize)]
pub struct Updated {
    state: Option<String>,
    pub reboot_owed: Option<String>,
    next_boot: Option<String>,
    pub error: Option<NodeError>,
}

/// Dropping it ends the visit. An update that has begun goes on.
pub struct Visit {
    srun: Child,
    printed: File,
    log: PathBuf,
    time_limit: Duration,
    give_up_at: Instant,
}

impl NodeError {
    pub fn new(code: &ErrorCode, message: String) -> Self {
        Self { code: Some(code.name.to_owned()), message, step: None }
    }

    pub fn at(self, step: &str) -> Self {
        Self { step: Some(step.to_owned()), ..self }
    }

    pub fn is(&self, code: &ErrorCode) -> bool {
        self.code.as_deref() == Some(code.name)
    }
}

impl Greeting {
    pub fn has_run(&self, bundle: &str) -> bool {
        self.bundles.iter().any(|run| run == bundle)
    }
}

impl Updated {
    fn failed(error: NodeError) -> Self {
        Self { error: Some(error), ..Self::default() }
    }

    pub fn is_unchanged(&self) -> bool {
        self.state.as_deref() == Some("unchanged")
    }

    /// The step whose reboot is all that keeps the update from being complete.
    pub fn awaits_reboot(&self) -> Option<String> {
        match &self.error {
            None => self.reboot_owed.clone(),
            Some(error) if error.is(REBOOT_OWED) => error.step.clone(),
            Some(_) => None,
        }
    }

    /// Whether a boot would run another stub, and so take the update back.
    pub fn is_undone_by_boot(&self) -> bool {
        self.next_boot.as_deref() == Some("other")
    }
}

/// Holds what the node printed during the last visit.
pub fn log_path(node: &str) -> PathBuf {
    Path::new(paths::LOGS).join("rollout").join(format!("{}.log", path_segment(node)))
}

impl Visit {
    /// `time_limit` is for the update. `epilog` has the patterns of the scripts to run first.
    pub fn start(node: &str, time_limit: Duration, epilog: &[String]) -> Result<Self> {
        let printed = File::from(memfd_create("srun", MFdFlags::MFD_CLOEXEC)?);
        let log = log_path(node);
        let _ = fs::rename(&log, process::older_log_path(&log));
        let srun = (slurm::command("srun").args(OPTIONS).arg(format!("--nodelist={node}")))
            .args(["/bin/bash", "-c", include_str!("visit.sh"), "rollout"])
            .args([time_limit, ORDER_LIMIT * 2].map(|limit| limit.as_secs().max(1).to_string()))
            .args(epilog)
            .stdin(Stdio::piped())
            .stdout(printed.try_clone()?)
            .stderr(files::append_private(&log)?)
            .spawn()
            .with_code(SLURM_FAILED, || "cannot start srun")?;
        let give_up_at = Instant::now() + time_limit.max(LEAST_GREETING_LIMIT);
        Ok(Self { srun, printed, log, time_limit, give_up_at })
    }

    /// `srun` never notices a node that has vanished, so a visit also ends when its time is up.
    pub fn has_ended(&mut self) -> bool {
        Instant::now() > self.give_up_at || !matches!(self.srun.try_wait(), Ok(None))
    }

    /// `None` until the node has spoken, or has failed to.
    pub fn greeting(&mut self) -> Option<Result<Greeting, NodeError>> {
        let has_ended = self.has_ended();
        let printed = self.printed();
        if let Some(greeting) = parse_greeting(&printed).filter(|_| !has_ended) {
            self.give_up_at = Instant::now() + ORDER_LIMIT;
            return Some(Ok(greeting));
        }
        let failed_epilog = values(&printed, "failed-epilog").next().map(|script| {
            NodeError::new(SLURM_FAILED, format!("{script} failed")).at("Slurm's Epilog")
        });
        has_ended.then(|| Err(failed_epilog.unwrap_or_else(|| self.no_result())))
    }

    /// The stub can hold a password, so it is no argument of a command.
    pub fn order_update(&mut self, stub: &str) {
        self.give_up_at = Instant::now() + self.time_limit + GRACE;
        self.order(stub);
    }

    /// `None` until the update has ended. A success needs both its exit status and its result.
    pub fn updated(&mut self) -> Option<Updated> {
        let has_ended = self.has_ended();
        let printed = self.printed();
        let Some(status) = values(&printed, "status").next() else {
            return has_ended.then(|| Updated::failed(self.no_result()));
        };
        // A site's TaskProlog can print lines before it.
        let json = printed.find("\n{").map_or("", |start| &printed[start..]);
        let result = serde_json::Deserializer::from_str(json).into_iter::<Updated>().next();
        let result = result.and_then(Result::ok).unwrap_or_default();
        let says_success = matches!(result.state.as_deref(), Some("updated" | "unchanged"));
        Some(if status == TIME_WAS_UP {
            let error = NodeError::new(TIMED_OUT, "the update ran past --timeout".to_owned());
            Updated::failed(NodeError { step: result.error.and_then(|error| error.step), ..error })
        } else if result.error.is_some() || status == "0" && says_success {
            result
        } else {
            Updated::failed(self.no_result())
        })
    }

    pub fn order_reboot(&mut self) {
        self.order("reboot");
    }

    /// An order that cannot be sent shows as a visit that ends with no result.
    fn order(&mut self, text: &str) {
        if let Some(input) = &mut self.srun.stdin {
            let _ = write!(input, "{text}\0");
        }
    }

    /// The whole lines so far. `srun` shares the file's position, so that must stay where it is.
    fn printed(&self) -> String {
        let length = self.printed.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; usize::try_from(length).unwrap_or_default()];
        let _ = self.printed.read_exact_at(&mut bytes, 0);
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').unwrap_or_default());
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn no_result(&self) -> NodeError {
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(3)..].join("; ");
        let said = if last.is_empty() { last } else { format!(": {last:.500}") };
        NodeError::new(NODE_UNREACHABLE, format!("the node gave no result{said}"))
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        drop(self.srun.stdin.take());
        self.give_up_at = Instant::now() + FAREWELL_LIMIT;
        while !self.has_ended() {
            thread::sleep(Duration::from_millis(10));
        }
        let _ = self.srun.kill();
        let _ = self.srun.wait();
    }
}

/// What follows `bootpack-KIND ` on each line that starts so.
fn values<'a>(printed: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
    let value = move |line: &'a str| line.strip_prefix("bootpack-")?.strip_prefix(kind);
    printed.lines().filter_map(move |line| value(line)?.strip_prefix(' '))
}

/// The boot's id comes last.
fn parse_greeting(printed: &str) -> Option<Greeting> {
    let names = values(printed, "journal").filter_map(|file| file.strip_suffix(".jsonl"));
    Some(Greeting {
        boot_id: values(printed, "boot").next()?.to_owned(),
        bundles: names.map(|name| name.replace('+', "/")).collect(),
        script_paths: values(printed, "script").map(PathBuf::from).collect(),
        script: values(printed, "line").collect::<Vec<_>>().join("\n"),
    })
}
