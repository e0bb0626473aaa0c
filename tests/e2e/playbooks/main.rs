//! Compiled playbooks, beside the real `ansible-playbook`.

mod comparison;
mod language;
mod runs;
mod shared;
