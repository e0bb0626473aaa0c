//! What a step is given, and what it answers.

pub mod context;
pub mod note;
pub mod pass;
pub mod workspace;
