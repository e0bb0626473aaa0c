//! The operations that the tasks of a compiled playbook are made of.
//!
//! Each is in place only where Ansible would report `ok`, and ends as `Changed` exactly where
//! Ansible would report `changed`. The context's supervisor gives the task's environment to every
//! program.

pub mod command;
mod files;
pub mod node_facts;
pub mod operation;
mod system;
