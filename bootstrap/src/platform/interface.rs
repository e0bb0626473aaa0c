//! What a run asks of its platform.

use std::path::Path;

use anyhow::Result;

use super::google_error::Cures;
use crate::deadline::Deadline;
use crate::identity::InstanceId;
use crate::net::{Endpoint, Fault, Reply};

pub trait Platform: Send + Sync {
    fn instance_id(&self) -> Result<InstanceId>;

    /// A custom metadata value of the instance, such as `slurm_instance_role`.
    fn attribute(&self, name: &str, deadline: Deadline) -> Result<Option<String>>;

    /// The same of the project, which holds for an instance that lacks the key.
    fn project_attribute(&self, name: &str, deadline: Deadline) -> Result<Option<String>>;

    /// The image that the machine was made from.
    fn image(&self) -> Option<String>;

    /// One try at a request to a Google API, as the machine's service account.
    fn call_api(
        &self,
        api: &Endpoint,
        path: &str,
        call: Call,
        cures: &Cures,
    ) -> Result<Reply, Fault>;

    /// Whom Google's APIs take this machine for.
    fn account(&self) -> String;

    /// One try at publishing a report where `bootpack wait` looks for it.
    fn publish_report(&self, name: &str, json: &str) -> Delivery;

    /// One try at finding out where this machine's log entries belong.
    fn log_placement(&self) -> Result<Placement, Delivery>;

    /// One try at Cloud Logging's `entries.write`, as the machine's service account.
    fn write_log(&self, api: &Endpoint, request: &str) -> Delivery;
}

#[derive(Clone, Copy)]
pub enum Call<'a> {
    /// With the range of bytes, unless all are wanted.
    Get(Option<&'a str>),
    Post(&'a Path),
}

/// Which VM this is.
pub struct Placement {
    /// The project's number.
    pub project: String,
    pub zone: String,
    pub instance: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Stored,
    /// This machine takes no reports.
    Off,
    Throttled,
    /// One of the server's own checks failed, which can pass.
    Refused,
    Unanswered,
}
