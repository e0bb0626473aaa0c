//! Starting programs, waiting for them, and trying again.

pub mod backoff;
pub(crate) mod process_id;
pub(crate) mod program;
pub(crate) mod supervisor;
