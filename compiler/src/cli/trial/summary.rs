//! How a trial went, in words.

use std::fmt::Write;

use bootpack_bundle::report::{Outcome as StepOutcome, State};
use regex::Regex;

use crate::sandbox::{Boot, Change, Trial};
use crate::text::{count, printable};

/// A package installation changes thousands of files; `--json` has them all.
const LISTED_CHANGES: usize = 50;

/// The stub's exit code is not enough: a script may ignore the failure of a stub inside it.
pub fn state(boot: &Boot) -> State {
    let has_finished = boot.status.as_ref().is_some_and(|status| status.state == State::Succeeded);
    if boot.stub_succeeded && has_finished { State::Succeeded } else { State::Failed }
}

pub fn text(boot: &Boot, trial: &Trial) -> String {
    let mut text = String::new();
    for run in boot.status.iter().flat_map(|status| &status.runs) {
        let parent = run.parent.as_deref().map(|id| format!(", inside {}", printable(id)));
        let _ = writeln!(text, "\nSteps of {}{}", run.bundle, parent.unwrap_or_default());
        for step in &run.steps {
            let (outcome, ms) = (outcome(step.outcome), step.duration_ms);
            let detail = step.detail.as_deref().map(|detail| format!(": {}", printable(detail)));
            let id = printable(&step.id);
            let _ =
                writeln!(text, "  {outcome:<11} {ms:>6} ms  {id}{}", detail.unwrap_or_default());
        }
        let unreached = run.step_count.saturating_sub(run.steps.len());
        if unreached > 0 {
            let _ = writeln!(text, "  {} not reached", count(unreached, "step"));
        }
    }

    let _ = writeln!(text, "\nFiles changed: {}", boot.changes.len());
    for file in boot.changes.iter().take(LISTED_CHANGES) {
        let change = match file.change {
            Change::Added => "added",
            Change::Changed => "changed",
            Change::Removed => "removed",
        };
        let _ = writeln!(text, "  {change:<8} {}", printable(&file.path));
    }
    if let Some(more @ 1..) = boot.changes.len().checked_sub(LISTED_CHANGES) {
        let _ = writeln!(text, "  and {more} more (--json lists them all)");
    }

    text + "\n" + &verdict(boot, trial)
}

fn outcome(outcome: StepOutcome) -> &'static str {
    match outcome {
        StepOutcome::Succeeded => "ok",
        StepOutcome::Unchanged => "unchanged",
        StepOutcome::Skipped => "skipped",
        StepOutcome::Failed => "FAILED",
        StepOutcome::Running | StepOutcome::Interrupted => "INTERRUPTED",
    }
}

fn verdict(boot: &Boot, trial: &Trial) -> String {
    let what = match (trial.has_earlier, boot.is_of_earlier) {
        (_, true) => "The boot of the earlier spec",
        (true, _) => "The update",
        (false, _) => "The boot",
    };
    let reboots = (boot.reboots > 0).then(|| format!(" after {}", count(boot.reboots, "reboot")));
    let reboots = reboots.unwrap_or_default();
    match state(boot) {
        State::Succeeded => format!("{what} succeeded{reboots}, in a sandbox that is now gone.\n"),
        _ => {
            let cause =
                sandbox_cause(boot, trial).map(|it| format!(" The likely cause is that {it}."));
            format!("{what} failed{reboots}.{}\n", cause.unwrap_or_default())
        }
    }
}

/// What the sandbox lacks, if the failure's own words point to that.
pub fn sandbox_cause(boot: &Boot, trial: &Trial) -> Option<&'static str> {
    let runs = boot.status.iter().flat_map(|status| &status.runs);
    let failed = runs.filter(|run| run.state == State::Failed);
    let said = failed.flat_map(|run| run.log_tail.iter().chain(&run.error).chain(&run.error_code));
    let said = said.map(String::as_str).collect::<Vec<_>>().join("\n");
    let causes = [
        (
            true,
            "machine-unsuitable",
            "the sandbox is not the machine that the spec asks for: try --image, or --any-machine",
        ),
        (true, "pass --secret", "the sandbox was not given that secret: try --secret NAME=VALUE"),
        (
            !trial.network,
            "(?i)could not resolve|temporary failure (in name res|resolving)|unable to resolve host|network is unreachable",
            "the sandbox has no network: --network shares yours",
        ),
        (
            !trial.systemd,
            "not been booted with systemd|Failed to connect to (system scope )?bus|systemd is not running",
            "the sandbox has no running systemd: --boot starts one",
        ),
        (
            true,
            r"\bmount(\.\w+)?: .*(?i:permission denied|must be superuser|not permitted)|sysctl: .*(?i:read-only|permission denied)|/(proc|sys)/\S+: Read-only|modprobe: ",
            "the sandbox may not mount, load modules or change the kernel's settings",
        ),
        (
            trial.network,
            "Error initializing network controller|iptables.*Permission denied|RTNETLINK.*not permitted",
            "the sandbox may not configure the network that it shares with you: use an image that \
             has the packages, and leave out --network",
        ),
        (
            boot.unprivileged,
            "(changing (ownership|group)|fchown|owner|setres[ug]id|setgroups).*(Invalid argument|not permitted)",
            "the sandbox has no user but root: with sudo it has them",
        ),
    ];
    let is_said = |pattern| Regex::new(pattern).expect("a fixed pattern").is_match(&said);
    causes.into_iter().find(|(applies, pattern, _)| *applies && is_said(pattern)).map(|it| it.2)
}
