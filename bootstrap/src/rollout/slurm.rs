//! Slurm's commands.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::errors::WithCode;
use bootpack_runners::PROGRAM_FOLDERS;
use bootpack_runners::codes::SLURM_FAILED;
use bootpack_runners::process::backoff::patience;

/// For lifting a drain. Without accounting, Slurm 24.11 keeps the reason and shows it for its own
/// next drain, which must not pass for one of ours.
pub const NO_REASON: &str = "Reason=not drained by bootpack";

/// Long enough for a restart of the controller, or for its backup to take over.
pub const OUTAGE: Duration = Duration::from_secs(300);
/// These say where the cluster is. Slurm's other variables would filter listings or add options.
const KEPT_VARIABLES: [&str; 3] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"];
const OWN_PREFIXES: [&str; 4] = ["SLURM_", "SRUN_", "SQUEUE_", "SCONTROL_"];

pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if OWN_PREFIXES.iter().any(|it| name.starts_with(it)) && !KEPT_VARIABLES.contains(&&*name) {
            command.env_remove(name);
        }
    }
    // sudo's PATH can lack /usr/local/bin, where the Toolkit's images have Slurm.
    let folders = env::var("PATH").into_iter().chain(PROGRAM_FOLDERS.map(str::to_owned));
    command.env("PATH", folders.collect::<Vec<_>>().join(":"));
    command.env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null());
    command
}

fn output(program: &str, args: &[&str]) -> Result<String> {
    let done = command(program).args(args).output().with_code(SLURM_FAILED, || {
        format!("cannot start {program}; is Slurm installed on this machine?")
    })?;
    let [printed, complaint] =
        [done.stdout, done.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    ensure_with!(
        done.status.success(),
        SLURM_FAILED,
        "`{program} {:.200}` failed: {}",
        args.join(" "),
        complaint.lines().chain(printed.lines()).take(3).collect::<Vec<_>>().join("; ")
    );
    Ok(printed)
}

pub fn scontrol(args: &[&str]) -> Result<String> {
    output("scontrol", args)
}

/// The patterns of the site's Epilog, if it has a Prolog whose work that would undo.
pub fn epilog() -> Result<Vec<String>> {
    Ok(parse_epilog(&scontrol(&["show", "config"])?))
}

fn parse_epilog(configuration: &str) -> Vec<String> {
    let values = |name: &str| -> Vec<String> {
        let settings = configuration.lines().filter_map(|line| line.split_once(" = "));
        // Newer releases allow several, and show them as `Epilog[0]` and so on.
        let named = settings.filter(|(key, _)| key.trim().split('[').next() == Some(name));
        let values = named.map(|(_, value)| value.trim());
        values.filter(|value| !matches!(*value, "" | "(null)")).map(str::to_owned).collect()
    };
    if values("Prolog").is_empty() { Vec::new() } else { values("Epilog") }
}

/// The names in a list such as `gpu-[1-8],login`.
pub fn expand(list: &str) -> Result<Vec<String>> {
    if matches!(list, "" | "(null)") {
        return Ok(Vec::new());
    }
    Ok(scontrol(&["show", "hostnames", list])?.lines().map(str::to_owned).collect())
}

/// The nodes of the jobs that `filter`, an option of `squeue`, selects.
pub fn nodes_of_jobs(filter: &str) -> Result<Vec<String>> {
    let listed = output("squeue", &["--all", "--noheader", "--format=%N", filter])?;
    let lists: Vec<_> = listed.split_whitespace().collect();
    // In parts, since one argument may not be longer than 128 KiB.
    let parts: Result<Vec<_>> = lists.chunks(200).map(|part| expand(&part.join(","))).collect();
    Ok(parts?.concat())
}

/// The value of the first `NAME=value` among the words of `scontrol show`.
pub fn field<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    record.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// For what must be done even after an interruption, so no signal cuts it short.
pub fn insist<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < patience(OUTAGE) => thread::sleep(Duration::from_secs(1)),
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_epilog_is_run_only_where_a_prolog_was() {
        for (configuration, epilog) in [
            ("Epilog   = /e/*\nEpilogSlurmctld = /c\nProlog   = /p", &["/e/*"][..]),
            ("Epilog[0] = /a\nEpilog[1] = /b\nProlog[0] = /p", &["/a", "/b"]),
            ("Epilog = /e\nProlog = (null)\nPrologFlags = Alloc", &[]),
            ("Epilog = (null)\nProlog = /p", &[]),
        ] {
            assert_eq!(parse_epilog(configuration), epilog, "{configuration}");
        }
    }
}
