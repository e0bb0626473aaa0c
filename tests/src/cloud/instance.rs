//! VMs, as the metadata server and the Compute API see them.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::OnceLock;
use std::time::Instant;

use jiff::Timestamp;

use super::{Env, Scope, Shared, VM_ACCOUNT, server};

/// What is known about one VM. Change it with [`Instance::edit`].
#[derive(Debug, Clone)]
pub struct Vm {
    pub id: u64,
    pub name: String,
    pub zone: String,
    pub machine_type: String,
    /// The IAM member and scope of its tokens; None for a VM without a service account.
    pub account: Option<(String, Scope)>,
    /// The `expires_in` of its tokens.
    pub token_seconds: u64,
    /// Its custom metadata. Guest attributes need `enable-guest-attributes=TRUE` here.
    pub attributes: BTreeMap<String, String>,
    /// By `NAMESPACE/KEY`.
    pub guest_attributes: BTreeMap<String, String>,
    /// When each recent guest-attribute request came. Clear it to lift the rate limit.
    pub guest_queries: Vec<Instant>,
    /// The same for reads through the Compute API, which are counted apart.
    pub guest_reads: Vec<Instant>,
    /// What its metadata server gives as `universe/universe-domain`.
    pub universe_domain: String,
    pub labels: BTreeMap<String, String>,
    /// While it is `REPAIRING`, operations on the VM fail.
    pub status: String,
    pub started: Timestamp,
    pub stopped: Option<Timestamp>,
    pub deletion_protection: bool,
    /// Hides it from the Compute API.
    pub deleted: bool,
}

impl Vm {
    pub(super) fn has_guest_attributes(&self) -> bool {
        let enabled = self.attributes.get("enable-guest-attributes");
        enabled.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

/// A handle on one VM. Each has a port of its own, which also serves every other API.
pub struct Instance {
    world: Shared,
    index: usize,
    address: OnceLock<SocketAddr>,
}

impl Instance {
    pub(super) fn create(shared: &Shared, name: &str) -> Self {
        let mut world = shared.lock();
        let id = world.next_number();
        world.vms.push(Vm {
            id,
            name: name.to_owned(),
            zone: "us-central1-a".to_owned(),
            machine_type: "n2-standard-2".to_owned(),
            account: Some((VM_ACCOUNT.to_owned(), Scope::VmDefault)),
            token_seconds: 3599,
            attributes: BTreeMap::new(),
            guest_attributes: BTreeMap::new(),
            guest_queries: Vec::new(),
            guest_reads: Vec::new(),
            universe_domain: "googleapis.com".to_owned(),
            labels: BTreeMap::new(),
            status: "RUNNING".to_owned(),
            started: Timestamp::now(),
            stopped: None,
            deletion_protection: false,
            deleted: false,
        });
        Self { world: shared.clone(), index: world.vms.len() - 1, address: OnceLock::new() }
    }

    /// Also serves on this listener, which may belong to another network namespace.
    pub fn serve(&self, listener: TcpListener) {
        self.address.get_or_init(|| listener.local_addr().expect("a bound listener"));
        server::spawn(&self.world, listener, self.index);
    }

    /// That of its first listener; a free loopback port if it was given none.
    pub fn address(&self) -> SocketAddr {
        if self.address.get().is_none() {
            self.serve(loopback());
        }
        *self.address.wait()
    }

    pub fn env(&self) -> Env {
        Self::env_at(self.address())
    }

    /// For a program that reaches the fake at another address.
    pub fn env_at(address: SocketAddr) -> Env {
        vec![
            ("STORAGE_EMULATOR_HOST".into(), format!("http://{address}")),
            ("BOOTPACK_API_ENDPOINT".into(), format!("http://{address}")),
            ("GCE_METADATA_HOST".into(), address.to_string()),
        ]
    }

    /// Reads or changes the VM.
    pub fn edit<T>(&self, edit: impl FnOnce(&mut Vm) -> T) -> T {
        edit(&mut self.world.lock().vms[self.index])
    }

    pub fn set_attribute(&self, key: &str, value: &str) {
        self.edit(|vm| vm.attributes.insert(key.to_owned(), value.to_owned()));
    }

    pub fn set_label(&self, key: &str, value: &str) {
        self.edit(|vm| vm.labels.insert(key.to_owned(), value.to_owned()));
    }

    pub fn set_scope(&self, scope: Scope) {
        self.edit(|vm| vm.account.as_mut().expect("the VM has a service account").1 = scope);
    }

    pub fn enable_guest_attributes(&self) {
        self.set_attribute("enable-guest-attributes", "TRUE");
    }

    /// `path` is `NAMESPACE/KEY`.
    pub fn guest_attribute(&self, path: &str) -> Option<String> {
        self.edit(|vm| vm.guest_attributes.get(path).cloned())
    }
}

pub(super) fn loopback() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").expect("a free loopback port")
}
