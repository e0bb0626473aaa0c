//! Following a deployment's VMs through their guest attributes.
//!
//! Any user on a VM can write those, so `reports` makes their text harmless as it comes in.

mod expected;
mod node;
mod reports;
mod silence;
mod summary;
mod table;
pub mod timeline;
mod watch;

pub use expected::Expected;
pub use summary::Summary;
pub use table::LiveTable;
pub use watch::{Selection, Watch};
