//! A machine that is not on Compute Engine.

use anyhow::Result;

use super::google_error::Cures;
use super::interface::{Call, Delivery, Placement, Platform};
use crate::deadline::Deadline;
use crate::identity::InstanceId;
use crate::net::{Endpoint, Fault, Kind, Reply};

pub struct Standalone;

impl Platform for Standalone {
    fn instance_id(&self) -> Result<InstanceId> {
        Ok(InstanceId::from_machine_id())
    }

    fn attribute(&self, _: &str, _: Deadline) -> Result<Option<String>> {
        Ok(None)
    }

    fn project_attribute(&self, _: &str, _: Deadline) -> Result<Option<String>> {
        Ok(None)
    }

    fn image(&self) -> Option<String> {
        None
    }

    fn call_api(&self, _: &Endpoint, _: &str, _: Call, _: &Cures) -> Result<Reply, Fault> {
        Err(Kind::Forbidden.because("this machine has no metadata server to give a token"))
    }

    fn account(&self) -> String {
        "a machine outside Compute Engine".to_owned()
    }

    fn publish_report(&self, _: &str, _: &str) -> Delivery {
        Delivery::Off
    }

    fn log_placement(&self) -> Result<Placement, Delivery> {
        Err(Delivery::Off)
    }

    fn write_log(&self, _: &Endpoint, _: &str) -> Delivery {
        Delivery::Off
    }
}
