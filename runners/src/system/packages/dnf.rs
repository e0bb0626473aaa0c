//! Asking dnf what is offered, and installing with it.

use anyhow::Result;

use super::attempts::{FailedAttempt, error_lines, mentions, retry};
use super::locks;
use super::rpm::{self, Package};
use crate::{Program, StepContext};

/// dnf's exit code when another process holds one of its locks.
const LOCKED: i32 = 200;
/// dnf starts its report on each repository that it could not read with this.
const REPOSITORY_REPORT: &str = "Errors during downloading metadata";
const DOWNLOAD_ERRORS: [&str; 2] = ["Failed to download", "Curl error"];
const TEMPORARY_ERRORS: [&str; 3] =
    ["Error downloading packages", "transaction lock", "already locked"];

/// Whether the machine's repositories offer all of these packages.
pub fn are_available(step: &StepContext, names: &[&str]) -> Result<bool> {
    let offers = offered(step, &dnf(), names).unwrap_or_default();
    Ok(names.iter().all(|name| offers.iter().any(|offer| offer.name == *name)))
}

pub fn offered(step: &StepContext, dnf: &Program, names: &[&str]) -> Result<Vec<Package>> {
    locks::wait_for(step, &locks::DNF)?;
    let format = format!("{}\n", rpm::FORMAT);
    let query = dnf.clone().args(["--quiet", "repoquery", "--queryformat", &format]).args(names);
    let output = step.supervisor.run_checked(&query.captured())?.stdout_text();
    Ok(output.lines().filter_map(Package::parse).collect())
}

/// The options that make an installation fail when one of these repositories is down.
pub fn requiring(ids: &[String]) -> Vec<String> {
    ids.iter().map(|id| format!("--setopt={id}.skip_if_unavailable=False")).collect()
}

pub fn install(step: &StepContext, options: &[String], names: &[String]) -> Result<()> {
    change(step, &dnf().args(options), "install", names)
}

/// Runs a command that installs or removes packages, again if it fails for a passing reason.
pub fn change(step: &StepContext, dnf: &Program, command: &str, names: &[String]) -> Result<()> {
    retry(step, |is_retry| {
        locks::wait_for(step, &locks::DNF)?;
        let dnf = dnf.clone().arg("--setopt=exit_on_lock=True");
        let dnf = dnf.args(is_retry.then_some("--refresh")).arg(command).args(names);
        let finished = step.supervisor.run(&dnf)?;
        if finished.succeeded() {
            return Ok(None);
        }
        let output = finished.stdout_text();
        let errors = error_lines(&finished, &["Error", "- ", "No match", "Package ", "Public key"]);
        let skipped = output.lines().find(|line| line.starts_with("Ignoring repositories"));
        let skipped = skipped.map(|line| format!("{line}; ")).unwrap_or_default();
        Ok(Some(FailedAttempt {
            reason: format!("dnf said: {skipped}{errors}"),
            is_temporary: finished.status.code() == Some(LOCKED) || is_temporary(&output),
        }))
    })
}

pub fn unattended() -> Program {
    (Program::new("dnf").env("LC_ALL", "C.UTF-8").env("LANGUAGE", ""))
        .args(["--assumeyes", "--setopt=gpgcheck=True"])
}

fn dnf() -> Program {
    // As Rocky configures it, dnf stops at any repository that is down, needed or not.
    unattended().arg("--setopt=*.skip_if_unavailable=True")
}

/// A repository that is down may come back. One that does not exist, or a bad signature, will not.
fn is_temporary(output: &str) -> bool {
    let is_down = |report: &str| {
        let is_absent = report.contains("Status code: 404") && report.contains("repomd.xml");
        mentions(report, &DOWNLOAD_ERRORS) && !is_absent
    };
    !output.contains("GPG check FAILED")
        && (mentions(output, &TEMPORARY_ERRORS) || output.split(REPOSITORY_REPORT).any(is_down))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_repository_that_failed_is_judged_by_its_own_report() {
        let report = |cause| {
            format!(
                "{REPOSITORY_REPORT} for repository 'a':\n  - {cause} for http://m/repomd.xml\n\
                 Error: Failed to download metadata for repo 'a'\n"
            )
        };
        let (absent, down) = (report("Status code: 404"), report("Curl error (7)"));
        for (output, expected) in [
            (absent.clone(), false),
            (down.clone(), true),
            (format!("{absent}{down}"), true),
            (format!("{absent}Error: Error downloading packages:"), true),
            (format!("{down}Error: GPG check FAILED"), false),
            ("No match for argument: a".to_owned(), false),
        ] {
            assert_eq!(is_temporary(&output), expected, "{output}");
        }
    }
}
