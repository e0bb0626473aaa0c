//! The work that a change has made necessary, and that has not been done yet.
//!
//! A debt is noted before its change and paid once the work is done, so no crash can lose it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// A node stores these, so a variant's name and form must stay as they are.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Debt {
    /// systemd has to read its unit files again.
    Reload,
    /// This unit has to be restarted.
    Restart(String),
    /// The step with this id needs a reboot.
    Reboot(String),
    /// The step with this id has to run again.
    Step(String),
    /// The runner with this id has to run the commands of its playbook, or the scripts of its nested bundle.
    Commands(String),
    Handler {
        playbook: String,
        name: String,
    },
}

impl Debt {
    /// A reboot restarts every service, and so pays the other debts.
    pub fn outlasts_reboots(&self) -> bool {
        matches!(self, Self::Step(_) | Self::Commands(_) | Self::Handler { .. })
    }
}

/// The debts of one bundle.
pub trait Owed {
    /// Returns once the debts are stored.
    fn add(&self, debts: &[Debt]) -> Result<()>;

    fn has(&self, debt: &Debt) -> bool;

    fn pay(&self, debt: &Debt) -> Result<()>;

    /// The units that have to be restarted.
    fn restarts(&self) -> Vec<String>;
}
