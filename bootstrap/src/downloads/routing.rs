//! What leads a step's programs to the proxy, and its removal.
//!
//! Only variables name the proxy. The files in the system's folders merely carry those through
//! `sudo` and `su`, so they affect nobody else, and break nothing if a power cut leaves them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::{Manifest, Proxy};
use bootpack_proxy::tools::{APT_CONFIG, TOOLS, Value};
use bootpack_runners::codes::PROXY_FAILED;
use bootpack_runners::{ProcessId, disk};
use serde::{Deserialize, Serialize};

use super::lists::Lists;
use super::trust::TrustStore;
use crate::process::{DOWNLOADS_VARIABLE, Environment};
use crate::{console, paths};

/// Those who may run anything with sudo. For others, these variables would be a way to root.
const ADMINISTRATORS: &str = "root,%sudo,%wheel,%google-sudoers";
/// `login.sh` reads this file.
const LOGIN_VARIABLES: &str = "variables.sh";

pub struct Route<'a> {
    pub port: u16,
    pub no_proxy: String,
    pub certificate: String,
    pub lists: &'a Lists,
    /// Those that hold only while the run lasts.
    pub apt_settings: String,
    /// Is removed with the run.
    pub work_folder: &'a Path,
    pub site_proxy: Option<&'a Proxy>,
}

/// Is stored before anything is set up, and says what there is to remove.
#[derive(Serialize, Deserialize)]
struct Traces {
    certificate: String,
    files: Vec<PathBuf>,
    made_folders: Vec<PathBuf>,
}

/// What a relay needs to stand in for a run's proxy.
#[derive(Serialize, Deserialize)]
pub struct Way {
    pub port: u16,
    pub site_proxy: Option<Proxy>,
}

pub fn name_of(run: ProcessId) -> String {
    format!("bootpack-downloads-{run}")
}

fn run_folder(run: ProcessId) -> PathBuf {
    Path::new(paths::ROUTES).join(run.to_string())
}

fn traces_file(run: ProcessId) -> PathBuf {
    Path::new(paths::ROUTE_TRACES).join(run.to_string())
}

pub fn way_of(run: ProcessId) -> Option<Way> {
    serde_json::from_slice(&fs::read(run_folder(run).join("way.json")).ok()?).ok()
}

/// Returns the variables for the steps.
pub fn set_up(route: &Route, manifest: &Manifest) -> Result<Vec<(&'static str, String)>> {
    let run = ProcessId::current();
    let name = name_of(run);
    let trust = TrustStore::of_this_machine();
    let variables = variables(route, run, trust);
    let mut exports = String::new();
    for (variable, value) in &variables {
        exports += &format!("export {variable}={}\n", shlex::try_quote(value)?);
    }
    let way = Way { port: route.port, site_proxy: route.site_proxy.cloned() };
    let mut files = vec![
        (run_folder(run).join(LOGIN_VARIABLES), exports, 0o644),
        (run_folder(run).join(APT_CONFIG), route.lists.apt_settings() + &route.apt_settings, 0o644),
        (run_folder(run).join("way.json"), serde_json::to_string(&way)?, 0o600),
        (format!("/etc/profile.d/zz-{name}.sh").into(), include_str!("login.sh").to_owned(), 0o644),
        (format!("/etc/sudoers.d/{name}").into(), sudoers(manifest), 0o440),
        (trust.anchor(&name), route.certificate.clone(), 0o644),
    ];
    let plugin = include_str!("dnf_plugin.py");
    files.extend(
        dnf_plugin_folders()
            .map(|folder| (folder.join(format!("{name}.py")), plugin.to_owned(), 0o644)),
    );

    let folders = files.iter().filter_map(|(path, ..)| path.parent());
    let traces = Traces {
        certificate: route.certificate.clone(),
        made_folders: folders.filter(|folder| !folder.exists()).map(Path::to_owned).collect(),
        files: files.iter().map(|(path, ..)| path.clone()).collect(),
    };
    let _turn = take_turn()?;
    disk::write_bytes(&traces_file(run), &serde_json::to_vec(&traces)?, &disk::with_mode(0o600))?;
    for (path, text, mode) in &files {
        disk::write_bytes(path, text.as_bytes(), &disk::with_mode(*mode))?;
    }
    trust.add(&name, &route.certificate)?;
    Ok(variables)
}

/// Does nothing if the run has left nothing.
pub fn remove(run: ProcessId) -> Result<()> {
    let remove = || {
        let _turn = take_turn()?;
        let Some(stored) = disk::read_if_present(&traces_file(run))? else { return Ok(()) };
        let traces: Traces = serde_json::from_slice(&stored)?;
        let name = name_of(run);
        for path in &traces.files {
            disk::remove_file(path)?;
            path.parent().inspect(|folder| disk::remove_abandoned_drafts(folder));
            let compiled = disk::entries(path.with_file_name("__pycache__"));
            for file in compiled.filter(|file| file.to_string_lossy().contains(&name)) {
                disk::remove_file(&file)?;
            }
        }
        TrustStore::of_this_machine().remove(&name, &traces.certificate)?;
        traces.made_folders.iter().for_each(|folder| _ = disk::remove_empty_folder(folder));
        disk::remove_file(&traces_file(run)).map(drop)
    };
    remove().with_code(PROXY_FAILED, || "cannot remove what led the steps to the recording")
}

/// Cleans up after the runs that were killed, or cut off by a loss of power.
pub fn remove_abandoned() {
    let runs = disk::entries(paths::ROUTE_TRACES);
    let runs = runs.filter_map(|path| path.file_name()?.to_str()?.parse::<ProcessId>().ok());
    // After a reboot, another process can have the same number and start time.
    let is_abandoned = |run: &ProcessId| !run.is_alive() || !run_folder(*run).exists();
    for run in runs.filter(|run| take_turn().is_ok_and(|_turn| is_abandoned(run))) {
        if let Err(error) = remove(run) {
            console::warn(format!("{error:#}"));
        }
    }
}

/// For a program that has to see the network as it is, although an enclosing run has a proxy.
pub fn leave_out(environment: &mut Environment) {
    let names = TOOLS.iter().flat_map(|tool| tool.variables).map(|(name, _)| *name);
    names.chain([DOWNLOADS_VARIABLE]).for_each(|name| environment.remove(name));
}

/// Does `work` while `su -` does not lead to this run's proxy.
pub fn without_logins<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let file = run_folder(ProcessId::current()).join(LOGIN_VARIABLES);
    let text = fs::read(&file)?;
    fs::write(&file, "")?;
    let result = work();
    fs::write(&file, text)?;
    result
}

/// Runs of several bundles edit the same file of authorities.
fn take_turn() -> Result<File> {
    fs::create_dir_all(paths::ROUTE_TRACES)?;
    fs::set_permissions(paths::ROUTE_TRACES, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    let folder = File::open(paths::ROUTE_TRACES)?;
    folder.lock()?;
    Ok(folder)
}

fn variables(route: &Route, run: ProcessId, trust: &TrustStore) -> Vec<(&'static str, String)> {
    let value_of = |value: Value| match value {
        Value::Text(text) => Some(text.to_owned()),
        Value::Proxy => Some(format!("http://127.0.0.1:{}", route.port)),
        Value::NoProxy => Some(route.no_proxy.clone()),
        Value::Authorities => Some(trust.bundle.to_owned()),
        // It goes with the run, so that a daemon's apt returns to the system's lists.
        Value::Own(APT_CONFIG) => Some(run_folder(run).join(APT_CONFIG).display().to_string()),
        Value::Own(name) => Some(route.lists.folder.join(name).display().to_string()),
        // Other users cannot write to the first.
        Value::OwnCaches => {
            let of_root = route.work_folder.join("cache");
            Some(format!(
                "{},~/.cache/bootpack/{}",
                of_root.display(),
                route.lists.recording.short()
            ))
        }
    };
    let of_tools = TOOLS.iter().flat_map(|tool| tool.variables);
    let of_tools = of_tools.filter_map(|&(name, value)| Some((name, value_of(value)?)));
    of_tools.chain([(DOWNLOADS_VARIABLE, run.to_string())]).collect()
}

fn sudoers(manifest: &Manifest) -> String {
    let names = |is_wanted: fn(&Value) -> bool| {
        let variables = TOOLS.iter().flat_map(|tool| tool.variables);
        let names = variables.filter(|(_, value)| is_wanted(value)).map(|(name, _)| *name);
        Vec::from_iter(names.chain([DOWNLOADS_VARIABLE])).join(" ")
    };
    let is_plain = |user: &&String| {
        user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    let users = manifest
        .steps
        .iter()
        .filter_map(|step| step.action.script()?.user.as_ref())
        .filter(is_plain);
    let users = String::from_iter(users.map(|user| match user.parse::<u32>() {
        Ok(number) => format!(",#{number}"),
        Err(_) => format!(",\"{user}\""),
    }));
    format!(
        "# Written by bootpack for the length of a run.\n\
         Defaults env_keep += \"{}\"\n\
         Defaults:{ADMINISTRATORS}{users} env_keep += \"{}\"\n",
        names(|value| matches!(value, Value::Proxy | Value::NoProxy)),
        names(|_| true),
    )
}

fn dnf_plugin_folders() -> impl Iterator<Item = PathBuf> {
    let is_python = |folder: &PathBuf| folder.to_string_lossy().starts_with("/usr/lib/python3");
    let pythons = disk::entries("/usr/lib").filter(is_python);
    let packages =
        pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)));
    packages.filter(|folder| folder.join("dnf").is_dir()).map(|folder| folder.join("dnf-plugins"))
}
