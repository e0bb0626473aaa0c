//! `bootpack-vm status`.

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bootpack_bundle::report::{Outcome, Report, State, Status};

use super::{emit, emit_json, outcome_word, plain, state_word, title};
use crate::clock;
use crate::journal::records;

/// 2 is taken by bad usage.
const NOT_FINISHED: u8 = 3;
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Wait until start-up has succeeded or failed
    #[arg(long)]
    wait: bool,
    /// Wait at most this long, such as 90, 90s, 10m or 1h30m; implies --wait
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// List every step, not only those that are running or went wrong
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let start = Instant::now();
    let patience = args.timeout.unwrap_or(if args.wait { Duration::MAX } else { Duration::ZERO });
    let mut status = records::status(None)?;
    while !matches!(status.state, State::Succeeded | State::Failed) && start.elapsed() < patience {
        thread::sleep(LOOK_EVERY);
        status = records::status(None)?;
    }
    if args.json { emit_json(&status) } else { emit(render(&status, args.all)) }?;
    Ok(match status.state {
        State::Succeeded => ExitCode::SUCCESS,
        State::Failed => ExitCode::FAILURE,
        State::NotStarted | State::Running | State::Rebooting => NOT_FINISHED.into(),
    })
}

fn render(status: &Status, all: bool) -> String {
    let runs = status.runs.iter().map(|report| format!("\n{}\n", describe(report, all).join("\n")));
    format!("status: {}\n{}", state_word(status.state), runs.collect::<String>())
}

fn describe(report: &Report, all: bool) -> Vec<String> {
    let mut lines = vec![format!(
        "{}: {}, {} of {} steps, {}, bundle {}",
        title(report),
        state_word(report.state),
        report.steps.len(),
        report.step_count,
        clock::readable(report.duration_ms),
        report.digest.short(),
    )];
    for step in &report.steps {
        if all || matches!(step.outcome, Outcome::Running | Outcome::Failed | Outcome::Interrupted)
        {
            let detail =
                step.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
            let took = clock::readable(step.duration_ms);
            lines.push(format!(
                "  {:<11} {took:>11}  {}{detail}",
                outcome_word(step.outcome),
                step.id
            ));
        }
    }
    lines.extend(report.log_tail.iter().map(|line| format!("    | {line}")));
    let code = report.error_code.as_ref().map(|code| format!(" [{code}]")).unwrap_or_default();
    lines.extend(report.error.iter().map(|error| format!("  error: {error}{code}")));
    lines.iter().map(|line| plain(line)).collect()
}

/// A number with no unit after it is seconds.
pub(super) fn parse_duration(text: &str) -> Result<Duration, String> {
    let unit = if text.ends_with(|c: char| c.is_ascii_digit()) { "s" } else { "" };
    humantime::parse_duration(&format!("{text}{unit}"))
        .map_err(|_| "expected a time such as 90s, 10m or 1h30m".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_or_are_seconds() {
        let seconds = |text| parse_duration(text).map(|duration| duration.as_secs_f64()).ok();
        assert_eq!(
            ["90", "0.05s", "1.5h05m", "1m30"].map(seconds),
            [90.0, 0.05, 5700.0, 90.0].map(Some)
        );
        assert_eq!(["", "m", "-1", "1.-5", "1.2.3"].map(seconds), [None; 5]);
    }
}
