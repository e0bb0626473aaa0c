//! Reading and validating what authors write.
//!
//! Every format becomes one tree of located values (`value`), which `validate` turns into a
//! [`Spec`], collecting all problems in a [`Report`].

mod blueprint;
mod choice_of_recordings;
pub mod codes;
mod duplicates;
mod edit;
mod expand;
mod expression;
mod keys;
mod limits;
mod load;
mod model;
mod module_settings;
mod names;
mod overrides;
mod pins;
pub mod playbook_yaml;
mod private_keys;
mod read;
mod recorded;
mod remote_url;
mod report;
mod schema;
#[cfg(test)]
pub(crate) mod tests;
mod usage;
mod validate;
mod value;
mod words;
mod written;

pub use blueprint::{
    BUILT_IN_SOURCE, CALLED_MODULES, Delivery, Machine, Maker, Metadata, OtherModule, REPORTS_KEY,
    ScriptModule, Survey, is_our_module,
};
pub use edit::YamlFile;
pub use keys::STORE_SETTINGS;
pub use keys::options::{
    Ansible, Docker, LocalSsd, MonitoringAgent, Options, PackageMirrors, is_live_host,
};
pub use load::{Checked, SpecArgs};
pub use model::*;
pub use module_settings::{check_module_settings, load_module_settings};
pub use overrides::SpecChoices;
pub use pins::{DEFAULT_PINS_FILE, Pin, PinsFile, pin_key};
pub use private_keys::{PRIVATE_KEY_PATTERN, signing_keys_in};
pub use recorded::{Recorded, Replacing};
pub use remote_url::{
    RemoteUrl, WebPage, credentials_in, is_url, url_credentials, without_credentials,
};
pub use report::{Report, Severity};
pub use schema::schema;
pub use validate::uses_ansible;
