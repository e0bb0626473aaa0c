//! Tells the user which requests could not be answered, and what to do about it.

use bootpack_bundle::recording::Recording;
use bootpack_proxy::Problem;
use bootpack_runners::StepContext;
use bootpack_runners::codes::{PROXY_FAILED, UNRECORDED_REQUEST};

use super::image;
use super::wording::some_of;

/// `recording` is the one that is being replayed.
pub fn explain(
    problems: Vec<Problem>,
    recording: Option<&Recording>,
    context: &StepContext,
) -> Option<anyhow::Error> {
    let mut lines = Vec::new();
    let mut missed = Vec::new();
    for problem in problems {
        match problem {
                Problem::Failed(error) => return Some(PROXY_FAILED.wrap(error, "a download failed")),
                Problem::NotRecorded(url) => missed.push(url),
                Problem::Unrecordable(request) => lines.push(format!(
                    "the request {request} cannot be recorded, since it is no plain GET: add its host to `live_hosts`"
                )),
                Problem::Distrusted(origin) => lines.push(format!(
                    "a client for {origin} refused the proxy's certificate: have it trust the system's authorities, or add the host to `live_hosts`"
                )),
                Problem::Unreadable(why) => lines.push(format!(
                    "a request to the proxy cannot be read ({why}): add its host to `live_hosts`"
                )),
            }
    }
    if let Some(recording) = recording
        && !missed.is_empty()
    {
        let image = image::difference(recording, context).ok().flatten();
        lines.push(format!(
                "the recording has no reply for {}{}: run `bootpack record` and publish again, or add the host to `live_hosts`",
                some_of(missed, ", "),
                image.map(|difference| format!(", and {difference}")).unwrap_or_default(),
            ));
    }
    (!lines.is_empty()).then(|| UNRECORDED_REQUEST.error(some_of(lines, "; ")))
}
