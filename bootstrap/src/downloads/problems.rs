//! Tells the user which requests could not be answered, and what to do about it.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bootpack_bundle::ensure_with;
use bootpack_bundle::recording::Recording;
use bootpack_proxy::Problem;
use bootpack_runners::codes::{PROXY_FAILED, UNRECORDED_REQUEST};
use bootpack_runners::{StepContext, disk};

use super::image;
use super::wording::some_of;

/// Where scripts put settings, and how many folders deep.
const SETTINGS: [(&str, usize); 2] = [("/etc", 5), ("/root", 3)];
const MOST_SETTINGS_BYTES: u64 = 64 << 10;

/// A script that copies `$http_proxy` into its settings would leave a tool that reaches nothing.
pub fn refuse_settings_with(port: u16, since: SystemTime) -> Result<()> {
    let address = format!("http://127.0.0.1:{port}");
    // The times of files come from a coarser clock.
    let since = since - Duration::from_secs(1);
    let mut to_read = Vec::from(SETTINGS.map(|(folder, depth)| (PathBuf::from(folder), depth)));
    let mut found = Vec::new();
    while let Some((path, depth)) = to_read.pop() {
        let Ok(status) = path.symlink_metadata() else { continue };
        if status.is_dir() && depth > 0 {
            // In a home folder, settings are hidden files. The others may be logs of the environment.
            let is_setting = |entry: &PathBuf| {
                path.as_os_str() != "/root" || entry.to_string_lossy().starts_with("/root/.")
            };
            to_read.extend(disk::entries(&path).filter(is_setting).map(|entry| (entry, depth - 1)));
        } else if status.is_file()
            && status.len() <= MOST_SETTINGS_BYTES
            && status.modified().is_ok_and(|time| time >= since)
            && path.extension().is_none_or(|extension| extension != "log")
        {
            let text = fs::read_to_string(&path).unwrap_or_default();
            let mut endings = text.split(&address).skip(1);
            if endings.any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit())) {
                found.push(path.display().to_string());
            }
        }
    }
    ensure_with!(
        found.is_empty(),
        PROXY_FAILED,
        "it wrote the run's proxy, which ends with the run, into {}: leave that out where \
         $BOOTPACK_DOWNLOADS is set, and use the `http_proxy` setting for a lasting one",
        some_of(found, ", ")
    );
    Ok(())
}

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
