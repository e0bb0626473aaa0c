//! Following a deployment's VMs through their guest attributes and their entries in Cloud Logging.
//!
//! Any user on a VM can write both, so `reports` makes their text harmless as it comes in.

mod expected;
mod from_logs;
mod inventory;
mod log_summary;
mod logged;
mod node;
mod reports;
mod silence;
mod summary;
mod table;
pub mod timeline;
mod watch;

pub use expected::Expected;
pub use from_logs::complete_from_logs;
pub use inventory::{Inventory, Published};
pub use log_summary::LogSummary;
pub use logged::LogQuery;
pub use summary::Summary;
pub use table::LiveTable;
pub use watch::{Selection, Watch};
