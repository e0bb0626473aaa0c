//! The proxy of one run, from before its first step until after its last.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use bootpack_bundle::errors::WithCode;
use bootpack_bundle::recording::{DownloadMode, ScriptDownloads};
use bootpack_bundle::{Attributes, BundleStage, Digest, Proxy};
use bootpack_proxy::{Answering, Authority, Library, Problem, Server, Store, Upstream};
use bootpack_runners::codes::PROXY_FAILED;
use bootpack_runners::system::recorded;
use bootpack_runners::{ProcessId, Program, RunName, StepContext, disk};

use super::bodies::Bodies;
use super::debs::Debs;
use super::lists::{self, Lists};
use super::mode::{Mode, Outline};
use super::routing::{self, Route};
use super::{clients, delivery, image, problems, relay};
use crate::deadline::Deadline;
use crate::net::ambient_proxy;
use crate::platform::Platform;
use crate::{console, files, paths};

/// No service has these, and no user can take one after a kill.
const PORTS: RangeInclusive<u16> = 288..=307;

pub struct Session {
    pub variables: Vec<(&'static str, String)>,
    /// The packages that only the earlier manifest's recording installs or changes.
    pub leftovers: Vec<String>,
    settings: ScriptDownloads,
    port: u16,
    run: RunName,
    stage: BundleStage,
    platform: Arc<dyn Platform>,
    upstream: Upstream,
    mode: Mode,
    library: Arc<Library>,
    bodies: Arc<Bodies>,
    debs: Option<Debs>,
    lists: Lists,
    server: Option<Server>,
}

impl Session {
    /// `None` if the steps are to reach the network themselves.
    pub fn start(outline: &Outline, context: &StepContext) -> Result<Option<Self>> {
        routing::remove_abandoned();
        let Some(settings) = &outline.manifest.script_downloads else { return Ok(None) };
        let Some(mode) = Mode::of(settings, outline, context)? else { return Ok(None) };
        let session = Self::set_up(settings, mode, outline, context);
        if session.is_err() {
            let _ = routing::remove(ProcessId::current());
        }
        session
            .map(Some)
            .with_code(PROXY_FAILED, || "cannot start the proxy for `script_downloads`")
    }

    fn set_up(
        settings: &ScriptDownloads,
        mode: Mode,
        outline: &Outline,
        context: &StepContext,
    ) -> Result<Self> {
        let leftovers =
            mode.replayed().map(|recording| image::leftovers(outline.earlier, recording, context));
        let leftovers = leftovers.transpose()?.unwrap_or_default();
        let work = work_folder(context.run);
        let _ = disk::remove_tree(&work);
        disk::create_folder(&work, &Attributes::default())?;
        files::private_folder(work.join("bodies"))?;
        let inherited = || ambient_proxy("https").or_else(|| ambient_proxy("http"));
        let upstream = Upstream { site_proxy: outline.manifest.proxy.clone().or_else(inherited) };
        let name = routing::name_of(ProcessId::current());
        let (bodies, library, authority, lists);
        match &mode {
            Mode::Replaying { recording, .. } => {
                bodies = Bodies::new(outline.source.clone(), work.join("bodies"));
                library =
                    Library::replaying(recording.replies.clone(), bodies.clone(), work.clone());
                authority = Authority::for_keys(&name, recording.replies.keys())?;
                lists = Lists::open(
                    context.run,
                    Digest::of(serde_json::to_vec(&recording.replies)?),
                    false,
                )?;
            }
            Mode::Recording(draft) => {
                let draft = draft.borrow();
                let so_far = &draft.export.recording;
                // Of replies to one URL, the first recording's is taken, and this run's own before that.
                let earlier = settings.recordings.iter().rev().chain([so_far]);
                let known = earlier.flat_map(|recording| recording.replies.clone()).collect();
                bodies = Bodies::new(outline.source.clone(), draft.bodies());
                library = Library::replaying(known, bodies.clone(), work.clone())
                    .recording(upstream.clone(), draft.bodies());
                authority = Authority::for_any_host(&name)?;
                lists = Lists::open(
                    context.run,
                    Digest::of(&so_far.recorded_at),
                    settings.recordings.is_empty(),
                )?;
            }
        }

        let mut debs = None;
        if let Mode::Replaying { needs, .. } = &mode {
            let steps =
                [lists::STEP].iter().filter(|_| !lists.are_filled()).chain(&outline.new_steps);
            let blobs = steps.filter_map(|id| needs.bodies.get(*id)).flatten();
            bodies.fetch_ahead(blobs.cloned().collect());
            if !needs.debs.is_empty() {
                // Without this, dpkg only takes longer.
                debs = Debs::start(needs.debs.clone(), &bodies, work.join("debs")).ok();
            }
        }

        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let listener =
            PORTS.into_iter().find_map(|port| bind(port).ok()).map_or_else(|| bind(0), Ok)?;
        let port = listener.local_addr()?.port();
        let live_hosts = Vec::from_iter(settings.all_live_hosts()).join(",");
        let route = Route {
            port,
            no_proxy: direct_hosts(settings, &upstream),
            certificate: authority.certificate_pem(),
            lists: &lists,
            apt_settings: debs.as_ref().map(Debs::apt_settings).unwrap_or_default(),
            work_folder: &work,
            site_proxy: upstream.site_proxy.as_ref(),
        };
        let variables = routing::set_up(&route, outline.manifest)?;
        let library = Arc::new(library);
        let answering = Answering { library: library.clone(), authority, live_hosts };
        let admits = move |client| {
            clients::admits(client, port, || clients::with_descendants([std::process::id()]))
        };
        let server = Server::start(listener, upstream.clone(), Some(answering), Box::new(admits))?;
        Ok(Self {
            variables,
            leftovers,
            settings: settings.clone(),
            port,
            run: context.run.clone(),
            stage: context.stage,
            platform: outline.platform.clone(),
            upstream,
            mode,
            library,
            bodies,
            debs,
            lists,
            server: Some(server),
        })
    }

    /// Call this before the first step, with a context that has [`Self::variables`].
    pub fn fill_lists(&self, context: &StepContext) -> Result<()> {
        if self.lists.are_filled() {
            return Ok(());
        }
        self.library.begin_step(lists::STEP);
        match &self.mode {
            Mode::Replaying { needs, .. } if needs.apt_lists => self.lists.refresh(context)?,
            Mode::Replaying { .. } => return Ok(()),
            Mode::Recording(_) => {
                // What a cache holds would be missing from the recording.
                let _ = context.supervisor.run(&Program::new("apt-get").arg("clean").captured());
                self.lists.refresh(context)?;
            }
        }
        self.keep_replies(context, Deadline::NONE)?;
        // The machine may have sources that no step uses, and the recording then lacks those.
        let mut problems = self.library.take_problems();
        problems.retain(|problem| matches!(problem, Problem::Failed(_)));
        self.explain(problems, context).map_or_else(|| self.lists.mark_filled(), Err)
    }

    /// Does the work of a step. A request that could not be answered fails it, whatever it returns.
    pub fn attend<T>(
        &self,
        context: &StepContext,
        deadline: Deadline,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.library.begin_step(context.id);
        let result = match &self.mode {
            Mode::Replaying { needs, .. } => {
                let blobs = needs.bodies.get(context.id).cloned().unwrap_or_default();
                self.bodies.fetch_now(blobs.clone(), deadline)?;
                work().inspect(|_| {
                    self.debs.iter().for_each(|debs| debs.discard(&blobs));
                    self.bodies.discard(&blobs);
                })
            }
            Mode::Recording(draft) => {
                let before = recorded::versions(context)?;
                let result = work();
                let noted = recorded::versions(context)
                    .map(|after| draft.borrow_mut().add_packages(context.id, &before, &after));
                let kept = self.keep_replies(context, deadline);
                result.and_then(|value| noted.and(kept).map(|()| value))
            }
        };
        self.explain(self.library.take_problems(), context).map_or(result, Err)
    }

    /// Call this after a step that may have run programs since then.
    pub fn refuse_saved_proxy(&self, since: SystemTime) -> Result<()> {
        problems::refuse_settings_with(self.port, since)
    }

    /// Adds what has been asked for to a recording that is being made.
    fn keep_replies(&self, context: &StepContext, deadline: Deadline) -> Result<()> {
        let Mode::Recording(draft) = &self.mode else { return Ok(()) };
        while self.library.is_busy() && deadline.sleep(Duration::from_millis(5)).is_ok() {}
        let mut draft = draft.borrow_mut();
        let mut replies = self.library.take_asked();
        for reply in replies.values_mut() {
            let Some(blob) = &reply.body else { continue };
            reply.package = recorded::package_in(&self.bodies.body(blob)?, context)?;
        }
        draft.add_replies(replies);
        draft.save()
    }

    fn explain(&self, problems: Vec<Problem>, context: &StepContext) -> Option<anyhow::Error> {
        problems::explain(problems, self.mode.replayed(), context)
    }

    /// Call this when every step has succeeded, and no reboot is due.
    pub fn conclude(mut self, context: &StepContext) -> Result<()> {
        self.keep_replies(context, Deadline::NONE)?;
        if let Some(error) = self.explain(self.library.take_problems(), context) {
            return Err(error.context("a request failed outside the steps"));
        }
        self.close()?;
        if !self.leftovers.is_empty() {
            let present = recorded::versions(context)?;
            self.leftovers.retain(|name| present.contains_key(name));
        }
        if !self.leftovers.is_empty() {
            let names = self.leftovers.join(", ");
            console::warn(format!(
                "these packages stay as the earlier bundle left them, since this recording has no version of them: {names}"
            ));
        }
        if let Mode::Recording(draft) = &self.mode {
            let mut draft = draft.borrow_mut();
            draft.complete(&self.settings.recordings)?;
            match &self.settings.record_to {
                Some(folder) => {
                    let proxy = self.upstream.site_proxy.as_ref();
                    delivery::upload(&draft, &self.run, folder, &*self.platform, proxy)?;
                }
                None => delivery::keep(&draft, &self.run, self.stage)?,
            }
        }
        if self.stage == BundleStage::Image || self.settings.mode == DownloadMode::Record {
            disk::remove_tree(&self.lists.folder)?;
        }
        disk::remove_empty_folder(&paths::downloads(&self.run));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(server) = self.server.take() else { return Ok(()) };
        drop(server);
        self.debs = None;
        self.bodies.stop_fetching_ahead();
        let run = ProcessId::current();
        if let Err(error) = relay::start_if_needed(run) {
            console::warn(format!(
                "the daemons that steps started can no longer reach the network: {error:#}"
            ));
        }
        let removed = routing::remove(run);
        // A body that was being fetched ahead may appear in the first attempt.
        let work = work_folder(&self.run);
        disk::remove_tree(&work).or_else(|_| disk::remove_tree(&work))?;
        removed
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            console::warn(format!("{error:#}"));
        }
    }
}

fn work_folder(run: &RunName) -> PathBuf {
    paths::downloads(run).join("work")
}

/// The live hosts that clients reach by themselves. The proxy takes the others to the site's.
fn direct_hosts(settings: &ScriptDownloads, upstream: &Upstream) -> String {
    let is_direct = |host: &&str| {
        let is_local = ["localhost", "127.0.0.1", "::1"].contains(host);
        is_local || upstream.site_proxy.as_ref().is_none_or(|proxy| proxy.exempts(host))
    };
    let no_proxy = Vec::from_iter(settings.all_live_hosts().filter(is_direct)).join(",");
    Proxy { url: String::new(), no_proxy }.portable_no_proxy()
}
