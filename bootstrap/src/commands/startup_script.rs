//! The start-up script in the VM's metadata, which the next boot runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootpack_bundle::Digest;
use bootpack_bundle::stub::Stub;
use serde::Serialize;

use crate::deadline::{Deadline, Task};
use crate::platform::Platform;
use crate::slurm_scripts;

/// An update does not depend on the answer, so it does not wait long for it.
const PATIENCE: Duration = Duration::from_secs(3);

pub enum StartupScript {
    Stub(Box<Stub>),
    /// Slurm's wrapper, and the stub that it would run on a new VM.
    Slurm(Box<Stub>),
    /// Any other script, such as the Toolkit's, which may fetch a stub and run it.
    Wrapper,
    None,
}

pub fn read(platform: &Arc<dyn Platform>, deadline: Deadline) -> Result<StartupScript> {
    let script = read_metadata(&**platform, deadline)?;
    if !matches!(script, StartupScript::Stub(_))
        && let Some(stub) = slurm_scripts::own_stub(platform, deadline)?
    {
        return Ok(StartupScript::Slurm(stub.into()));
    }
    Ok(script)
}

/// Either key on the instance hides both keys of the project.
fn read_metadata(platform: &dyn Platform, deadline: Deadline) -> Result<StartupScript> {
    for attribute in [Platform::attribute, Platform::project_attribute] {
        if let Some(text) = attribute(platform, "startup-script", deadline)? {
            let stub = Stub::parse(text.as_bytes());
            return Ok(stub.map_or(StartupScript::Wrapper, |it| StartupScript::Stub(it.into())));
        } else if attribute(platform, "startup-script-url", deadline)?.is_some() {
            return Ok(StartupScript::Wrapper);
        }
    }
    Ok(StartupScript::None)
}

/// What the next boot runs, compared with one bundle.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NextBoot {
    Same,
    Other,
    Wrapper,
    None,
    Unknown,
}

impl NextBoot {
    pub fn find(platform: Arc<dyn Platform>, bundle: Digest) -> Self {
        let deadline = Deadline::after(PATIENCE);
        let reading = Task::start(move || read(&platform, deadline));
        match reading.and_then(|task| task.finish(deadline)) {
            Ok(StartupScript::Stub(stub) | StartupScript::Slurm(stub))
                if stub.pins.manifest == bundle =>
            {
                Self::Same
            }
            Ok(StartupScript::Stub(_)) => Self::Other,
            Ok(StartupScript::Wrapper | StartupScript::Slurm(_)) => Self::Wrapper,
            Ok(StartupScript::None) => Self::None,
            Err(_) => Self::Unknown,
        }
    }

    pub fn warning(self) -> Option<&'static str> {
        match self {
            Self::Same | Self::None => None,
            Self::Other => Some(
                "the next boot would go back to another stub, the one in this VM's metadata; \
                 put this bundle's stub in its startup-script",
            ),
            Self::Wrapper => Some(
                "this VM's metadata holds a wrapper, so the next boot, or a VM that replaces this \
                 one, runs whichever stub the wrapper fetches; give it this bundle's stub too",
            ),
            Self::Unknown => Some("could not find out which stub the next boot would run"),
        }
    }
}
