//! Every key that a spec may have, each declared once.
//!
//! Validation, `expand` and `schema` work from these tables. So do the Terraform module's inputs
//! and the reference tables in the docs, which `generated` writes.

mod bundle;
#[cfg(test)]
mod generated;
mod key;
pub mod options;
mod runner;

use std::sync::LazyLock;

pub use self::bundle::{BUNDLE_STAGES, STORE_SETTINGS};
pub use self::key::{Key, Shape};
pub use self::runner::{
    FAILURE_POLICIES, RUN_POLICIES, RUNNER, RUNNER_STAGES, RUNNER_STATES, RUNNER_TYPES,
};

/// The keys at the top of a spec.
pub static SETTINGS: LazyLock<Vec<Key>> = LazyLock::new(|| {
    let options: Vec<_> = options::OPTIONS.iter().map(|option| option.key).collect();
    [bundle::PUBLISHING, bundle::REQUIREMENTS, &options, runner::SETTINGS].concat()
});

/// Settings that the Toolkit dropped, each with what replaces it.
pub const REMOVED: &[(&str, &str)] = &[
    ("enable_docker_world_writable", "docker: {enabled: true, world_writable: true}"),
    ("install_docker", "docker: {enabled: true}"),
    ("prepend_ansible_installer", "install_ansible"),
];

pub fn setting(name: &str) -> Option<&'static Key> {
    find(&SETTINGS, name)
}

pub fn find(keys: &'static [Key], name: &str) -> Option<&'static Key> {
    keys.iter().find(|key| key.name == name)
}
