//! Compiles a playbook into steps, or says why it is left to Ansible.

mod arguments;
mod context;
mod files;
mod needs_ansible;
mod system;
mod value;
