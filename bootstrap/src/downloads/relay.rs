//! Keeps a daemon working that a step started, and that has the proxy in its variables for life.
//!
//! A small process takes over the port, passes every request on, and ends with the last daemon.

use std::collections::HashSet;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::Result;
use bootpack_bundle::locked;
use bootpack_proxy::{Server, Upstream};
use bootpack_runners::ProcessId;
use serde::{Deserialize, Serialize};

use super::clients;
use super::routing::{self, Way};
use crate::process;

const LOOK_EVERY: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Handover {
    run: ProcessId,
    way: Way,
    daemons: Vec<ProcessId>,
}

/// Call this once the run's own proxy has closed its port, and before its routing is removed.
pub fn start_if_needed(run: ProcessId) -> Result<()> {
    let Some(way) = routing::way_of(run) else { return Ok(()) };
    // A daemon may write over its variables, but it stays below the run that has adopted it.
    let candidates = clients::with_descendants(clients::marked_by(run).chain([run.pid]));
    let program = |pid: &str| fs::read_link(format!("/proc/{pid}/exe")).ok();
    let others = candidates.into_iter().filter(|pid| program(&pid.to_string()) != program("self"));
    let daemons = Vec::from_iter(others.filter_map(ProcessId::of));
    if daemons.is_empty() {
        return Ok(());
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, way.port))?;
    process::start_helper("relay", listener.as_fd(), &Handover { run, way, daemons })
}

/// The hidden `relay` command.
pub fn run() -> Result<()> {
    let Handover { run, way, daemons } = process::handed_over()?;
    let users =
        HashSet::<u32>::from_iter(daemons.iter().filter_map(|daemon| clients::user_of(daemon.pid)));
    let daemons = Mutex::new(daemons);
    let living = Arc::new(move || {
        let mut daemons = locked(&daemons);
        daemons.retain(|daemon| daemon.is_alive());
        if daemons.is_empty() {
            // One may have left a child in its place. Any user can set the variable, though.
            let is_known = |pid: &u32| {
                clients::user_of(*pid).is_some_and(|user| user == 0 || users.contains(&user))
            };
            daemons.extend(clients::marked_by(run).filter(is_known).filter_map(ProcessId::of));
        }
        Vec::from_iter(daemons.iter().map(|daemon| daemon.pid))
    });
    let own = living.clone();
    let admits =
        move |client| clients::admits(client, way.port, || clients::with_descendants(own()));
    let listener = io::stdin().as_fd().try_clone_to_owned()?.into();
    let _server =
        Server::start(listener, Upstream { site_proxy: way.site_proxy }, None, Box::new(admits))?;
    while !living().is_empty() {
        thread::sleep(LOOK_EVERY);
    }
    Ok(())
}
