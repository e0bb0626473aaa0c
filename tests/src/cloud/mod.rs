//! A strict fake of the Google APIs that bootpack uses, all on one port.
//!
//! It refuses what Google refuses (roles, scopes, etags, holds, preconditions, rate limits), logs
//! every request, and misbehaves on demand: see [`Fault`].

mod access;
mod buckets;
mod compute;
mod content;
mod faults;
mod http;
mod instance;
mod kms;
mod log;
mod log_filter;
mod logging;
mod metadata;
mod objects;
mod reply;
mod secrets;
mod server;
mod storage;
mod tokens;
mod uploads;

use std::collections::{BTreeMap, HashMap};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bootpack_bundle::Algorithm;

pub use access::{AUTHOR, Role, Scope, VIEWER, VM_ACCOUNT};
pub use faults::{Effect, Fault, Gate};
pub use instance::{Instance, Vm};
pub use log::{Logged, Service};
pub use reply::Refusal;

pub const PROJECT: &str = "demo";
pub const PROJECT_NUMBER: u64 = 123_456_789_012;

/// Variables that point a program at the fake.
pub type Env = Vec<(String, String)>;

/// Everything the fake knows.
#[derive(Default)]
struct World {
    access: access::Access,
    buckets: BTreeMap<String, buckets::Bucket>,
    uploads: HashMap<String, Arc<Mutex<uploads::Session>>>,
    vms: Vec<Vm>,
    operations: Vec<compute::Operation>,
    operation_time: Option<Duration>,
    unreachable_zones: Vec<String>,
    keys: HashMap<String, kms::Key>,
    secrets: BTreeMap<String, Vec<Vec<u8>>>,
    logging: logging::Entries,
    faults: Vec<faults::Active>,
    log: Vec<Logged>,
    listeners: Vec<TcpListener>,
    page_size: Option<usize>,
    counter: u64,
    in_flight: usize,
    most_in_flight: usize,
}

impl World {
    /// For generations, tokens and other values that must never repeat.
    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        1_790_000_000_000_000 + self.counter
    }

    /// How many items one page of a listing holds.
    fn page_size(&self, request: &http::Request, most: usize) -> usize {
        let asked = request.param("maxResults").and_then(|text| text.parse().ok());
        asked.into_iter().chain(self.page_size).fold(most, usize::min).max(1)
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<World>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One project, [`PROJECT`], with one VM and no bucket. It stops serving when dropped.
pub struct Cloud {
    world: Shared,
    vm: Instance,
}

impl Cloud {
    /// Serves on a free loopback port.
    pub fn start() -> Self {
        Self::start_on(instance::loopback())
    }

    pub fn start_on(listener: TcpListener) -> Self {
        let world = Shared::default();
        let vm = Instance::create(&world, "vm-0");
        vm.serve(listener);
        Self { world, vm }
    }

    pub fn address(&self) -> SocketAddr {
        self.vm.address()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// The VM that exists from the start.
    pub fn vm(&self) -> &Instance {
        &self.vm
    }

    pub fn add_vm(&self, name: &str) -> Instance {
        Instance::create(&self.world, name)
    }

    /// For the project's owner.
    pub fn author_env(&self) -> Env {
        self.env_for(AUTHOR)
    }

    /// For someone who may only get and list objects.
    pub fn viewer_env(&self) -> Env {
        self.env_for(VIEWER)
    }

    pub fn vm_env(&self) -> Env {
        self.vm.env()
    }

    /// For an IAM member such as `user:ada@example.com`, who has no role until given one.
    pub fn env_for(&self, member: &str) -> Env {
        let mut env = self.vm_env();
        env.push(("GOOGLE_OAUTH_ACCESS_TOKEN".into(), self.token(member, Scope::CloudPlatform)));
        env
    }

    pub fn token(&self, member: &str, scope: Scope) -> String {
        self.world.lock().issue_token(member, scope)
    }

    /// Every token issued so far gets 401 from now on.
    pub fn expire_tokens(&self) {
        self.world.lock().access.tokens.clear();
    }

    /// Replaces a member's roles on the whole project. [`Role`] says who starts with which.
    pub fn set_project_roles(&self, member: &str, roles: &[Role]) {
        self.world.lock().access.project_roles.insert(member.to_owned(), roles.to_vec());
    }

    /// Adds a version to a secret of [`PROJECT`], and returns the version's full name.
    pub fn add_secret(&self, name: &str, value: impl AsRef<[u8]>) -> String {
        let mut world = self.world.lock();
        let versions = world.secrets.entry(name.to_owned()).or_default();
        versions.push(value.as_ref().to_vec());
        format!("projects/{PROJECT}/secrets/{name}/versions/{}", versions.len())
    }

    /// Makes a Cloud KMS key, and returns the `gcpkms://` URL of its first version.
    pub fn add_kms_key(&self, name: &str, algorithm: Algorithm) -> String {
        let version = format!(
            "projects/{PROJECT}/locations/global/keyRings/ring/cryptoKeys/{name}/cryptoKeyVersions/1"
        );
        self.world.lock().keys.insert(version.clone(), kms::Key::new(name, algorithm));
        format!("gcpkms://{version}")
    }

    /// Listings of instances leave these zones out, and say so.
    pub fn set_unreachable_zones(&self, zones: &[&str]) {
        self.world.lock().unreachable_zones = zones.iter().map(|&zone| zone.to_owned()).collect();
    }

    /// Makes each Compute operation take this long. A wait for one blocks, for up to two minutes.
    pub fn set_operation_time(&self, time: Duration) {
        self.world.lock().operation_time = Some(time);
    }

    /// Makes every listing come in pages of at most this many items.
    pub fn set_page_size(&self, items: usize) {
        self.world.lock().page_size = Some(items);
    }

    pub fn inject(&self, fault: Fault) {
        self.world.lock().faults.push(fault.into());
    }

    pub fn clear_faults(&self) {
        self.world.lock().faults.clear();
    }

    /// In order of arrival. A request is here before its reply is sent.
    pub fn requests(&self) -> Vec<Logged> {
        self.world.lock().log.clone()
    }

    pub fn requests_to(&self, service: Service) -> Vec<Logged> {
        self.world.lock().log.iter().filter(|entry| entry.service == service).cloned().collect()
    }

    /// The most requests that ever awaited an answer together.
    pub fn most_requests_at_once(&self) -> usize {
        self.world.lock().most_in_flight
    }

    pub fn clear_requests(&self) {
        self.world.lock().log.clear();
    }
}

impl Drop for Cloud {
    fn drop(&mut self) {
        self.world.lock().listeners.drain(..).for_each(|listener| server::stop(&listener));
    }
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
