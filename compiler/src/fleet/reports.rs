//! From what VMs wrote to reports that are safe to show.

use bootpack_bundle::report::Report;
use jiff::{SignedDuration, Timestamp};

use crate::gcp::compute::Instance;
use crate::text::printable;

const LINE_CHARS: usize = 500;
pub(super) const TAIL_LINES: usize = 20;
/// Keeps sums of times from overflowing. It is about 30 years.
const LONGEST_MS: u64 = 1 << 40;
/// Compute Engine notes a start when it has finished, which can be after a run began.
const START_SLACK: SignedDuration = SignedDuration::from_mins(2);

pub(super) fn parse(value: &str) -> Option<Report> {
    Some(made_safe(serde_json::from_str(value).ok()?, TAIL_LINES))
}

/// Keeps the last `tail_lines` of the step's output.
pub(super) fn made_safe(mut report: Report, tail_lines: usize) -> Report {
    report.log_tail.drain(..report.log_tail.len().saturating_sub(tail_lines));
    let Report {
        bundle,
        parent,
        instance_id,
        boot_id,
        step,
        error,
        error_code,
        log_tail,
        steps,
        duration_ms,
        ..
    } = &mut report;
    let texts = [&mut bundle.role, parent, step, error, error_code].into_iter().flatten();
    texts
        .chain([&mut bundle.deployment, &mut bundle.name, instance_id, boot_id])
        .chain(log_tail)
        .for_each(make_safe_to_show);
    *duration_ms = LONGEST_MS.min(*duration_ms);
    for step in steps {
        step.detail.iter_mut().chain([&mut step.id]).for_each(make_safe_to_show);
        step.start_ms = step.start_ms.min(LONGEST_MS);
        step.duration_ms = step.duration_ms.min(LONGEST_MS);
    }
    report
}

pub(super) fn make_safe_to_show(text: &mut String) {
    if let Some((end, _)) = text.char_indices().nth(LINE_CHARS) {
        text.replace_range(end.., "…");
    }
    *text = printable(text).into_owned();
}

/// Guest attributes outlive a stop. A reboot from within leaves no trace in the API, so only
/// `since` can rule out what came before one.
pub(super) fn is_current(report: &Report, instance: &Instance, since: Option<Timestamp>) -> bool {
    let began = i128::from(report.started_at_ms);
    let is_later =
        |time: Option<Timestamp>| time.is_some_and(|it| i128::from(it.as_millisecond()) > began);
    // Resuming counts as a start, but is no new boot.
    let restarted = is_later(instance.last_start_timestamp.map(|time| time - START_SLACK))
        && !is_later(instance.last_suspended_timestamp);
    report.instance_id == instance.id
        && !restarted
        && !is_later(instance.last_stop_timestamp)
        && !is_later(since)
}
