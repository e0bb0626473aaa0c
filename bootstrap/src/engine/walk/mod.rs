//! The one walk over a bundle's steps, for a boot, a bake, an update, a rollback, a repair, a dry
//! run and `drift`. They differ in whether it may change the machine, and in which scripts it runs.

mod acting;
mod attempts;
mod checking;
mod debts;
mod deciding;
mod diffs;
mod fetch_ahead;
mod looking;
mod nesting;
mod running;
mod setting_out;
mod survey;
mod undoing;

pub use acting::Acting;
pub use checking::{Checked, run_checks};
pub use looking::look;
pub use setting_out::{Outset, Walk, reboot_owed};
pub use survey::{Goal, Nested, StepSurvey, Survey};
