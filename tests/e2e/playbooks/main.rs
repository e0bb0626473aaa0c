//! Compiled playbooks, beside the real `ansible-playbook`.

mod comparison;
mod files;
mod language;
mod runs;
mod shared;
