//! What a step is given, and what it answers.

pub mod context;
pub mod pending;
pub mod step_kind;
pub mod undone;
pub mod workspace;
