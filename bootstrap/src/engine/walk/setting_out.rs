//! What a walk knows before its first step.

use std::cell::{Ref, RefCell};
use std::collections::HashSet;

use anyhow::Result;
use bootpack_bundle::{BundleStage, Digest, Manifest, Step};
use bootpack_runners::claims::{Claims, Member, Rules};
use bootpack_runners::effects::{Effects, Reach};
use bootpack_runners::owed::{Debt, Owed};
use bootpack_runners::{RunName, StepContext, kinds};

use super::survey::{Nested, Survey};
use crate::applied::{Receipt, RunState};
use crate::engine::lineage::failed_nested_runs;
use crate::engine::request::RunRequest;
use crate::engine::secrets;
use crate::engine::services::{Attempt, Services};
use crate::identity::BootId;
use crate::migrations::Migration;
use crate::planner::{
    self, Decision, Intent, MachineFacts, Past, PlannedStep, RunReason, SkipReason,
};
use crate::process::{OUTSIDE_STEPS, StepOutput};
use crate::purpose::Purpose;
use crate::source;

/// A larger script is an installer with a payload, whose text is not searched for paths.
const MOST_SCRIPT_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Outset<'a> {
    pub manifest: &'a Manifest,
    /// The manifest that the machine ran last, if that is another one and the cache has it.
    pub earlier: Option<&'a Manifest>,
    pub request: &'a RunRequest,
    pub services: &'a Services,
    pub migration: Option<&'a Migration>,
}

pub struct Walk<'a> {
    pub outset: Outset<'a>,
    pub state: &'a RunState,
    pub plan: Vec<PlannedStep<'a>>,
    pub claims: RefCell<Claims>,
    pub(super) nested: &'a Nested,
    /// The steps of nested bundles that this walk has called for, each with its run.
    pub(super) owed_inside: RefCell<HashSet<(RunName, String)>>,
    /// The steps whose nested bundles have failed.
    pub(super) failed_inside: Vec<String>,
    /// The positions of the trees that the look before this walk has found in place. The walk
    /// forgets them once it has done anything that could change one.
    pub(super) trees_at_rest: RefCell<HashSet<usize>>,
}

impl<'a> Walk<'a> {
    /// `looked` is what an earlier walk over the same machine has found.
    pub fn new(
        outset: Outset<'a>,
        state: &'a RunState,
        nested: &'a Nested,
        looked: Option<&Survey>,
        only_looks: bool,
    ) -> Result<Self> {
        let Outset { manifest, request, services, .. } = outset;
        let machine = &services.machine;
        let facts = MachineFacts {
            os_family: machine.os_family(),
            arch: machine.arch,
            boot: BootId::current(),
        };
        let intent = Intent {
            stage: services.stage,
            selection: request.selection.clone(),
            ends_with_checks: request.purpose.moves(),
        };
        let receipt = &Receipt::read()?;
        let plan = planner::plan(
            &manifest.steps,
            &Past { state: &state.applied(), receipt },
            &facts,
            &intent,
        )?;
        let members = plan
            .iter()
            .map(|planned| member(planned, outset, nested.get(&planned.step.id)))
            .collect();
        let members = with_policy_of_playbooks(members);
        let rules = rules(outset, state, only_looks);
        let claims = Claims::open(machine, rules, members, services.stored_claims.take())?;
        let failed_inside = if request.purpose.is_live() {
            failed_nested_runs(&services.name)?
        } else {
            Vec::new()
        };
        let trees_at_rest =
            looked.filter(|_| !only_looks).map(|survey| survey.trees_at_rest.clone());
        let walk = Self {
            outset,
            state,
            plan,
            claims: claims.into(),
            nested,
            owed_inside: RefCell::default(),
            failed_inside,
            trees_at_rest: RefCell::new(trees_at_rest.unwrap_or_default()),
        };
        walk.migrate()?;
        walk.follow_renamed_handlers()?;
        for at in 0..walk.plan.len() {
            let was_seen_to_run = looked.is_some_and(|survey| survey.steps[at].will_run);
            let will_run = was_seen_to_run || walk.is_sure_to_run(at);
            let is_owed = walk.is_owed(at) && walk.plan[at].decision.is_finished();
            let member = &mut walk.claims.borrow_mut().roster.members[at];
            member.will_run = will_run || is_owed;
            member.is_finished &= !is_owed;
        }
        Ok(walk)
    }

    pub fn purpose(&self) -> Purpose {
        self.outset.request.purpose
    }

    pub fn effects(&self, at: usize) -> Ref<'_, Effects> {
        Ref::map(self.claims.borrow(), |claims| &claims.roster.members[at].effects)
    }

    pub fn is_owed(&self, at: usize) -> bool {
        self.state.has(&Debt::Step(self.plan[at].step.id.clone()))
    }

    pub(super) fn is_called_for(&self, at: usize) -> bool {
        self.is_owed(at) || self.plan[at].decision != Decision::Run(RunReason::Repeats)
    }

    /// Whether this version of the step has succeeded since the machine last started.
    pub(super) fn has_run(&self, at: usize) -> bool {
        let PlannedStep { step, fingerprint, .. } = self.plan[at];
        let ran = &self.state.boot.borrow().ran;
        // Ansible may have run the task's playbook, before that was compiled.
        let ran_uncompiled =
            || !self.state.applied().knows(&step.id) && ran.contains_key(&step.owner());
        ran.get(&step.id).map_or_else(ran_uncompiled, |ran| ran.fingerprint == fingerprint)
    }

    pub fn outside_steps<T>(
        &self,
        output: &mut StepOutput,
        work: impl FnOnce(&StepContext) -> T,
    ) -> T {
        self.with_context(None, Attempt::unlimited(OUTSIDE_STEPS), output, work)
    }

    /// Gives `work` the context of the step at a position, or of the work outside the steps.
    pub fn with_context<T>(
        &self,
        at: Option<usize>,
        attempt: Attempt,
        output: &mut StepOutput,
        work: impl FnOnce(&StepContext) -> T,
    ) -> T {
        let services = self.outset.services;
        let id = attempt.id;
        let is_called_for = at.is_some_and(|at| self.is_called_for(at));
        let tools = services.tools(attempt, output);
        work(&StepContext {
            id,
            turn: (at.unwrap_or_default(), 0),
            is_called_for,
            run: &services.name,
            stage: services.stage,
            machine: &services.machine,
            workspace: &services.workspace,
            claims: &self.claims,
            owed: self.state,
            supervisor: &tools,
            downloads: &tools,
        })
    }

    /// For work that changes nothing, and so leaves no log.
    pub fn quietly<T>(&self, at: usize, work: impl FnOnce(&StepContext) -> T) -> T {
        self.with_context(
            Some(at),
            Attempt::unlimited(&self.plan[at].step.id),
            &mut StepOutput::unlogged(),
            work,
        )
    }

    /// Of the present values of the step's secrets. `None` if it has none, or one cannot be fetched,
    /// which the step's own turn reports.
    pub(super) fn digest_of_secrets(&self, at: usize) -> Option<Digest> {
        let versions = self.effects(at).secrets.clone();
        self.quietly(at, |context| secrets::digest(&versions, context)).ok().flatten()
    }

    /// Call this before anything is printed that a step, or a file on the machine, has a say in.
    pub fn mask_secrets(&self) {
        self.outset.services.secrets.mask_earlier(|| {
            let earlier = (0..self.plan.len()).filter(|at| !self.plan[*at].decision.is_news());
            earlier.flat_map(|at| self.effects(at).secrets.clone()).collect()
        });
    }

    /// The step whose reboot has not happened, if the bundle still has it.
    pub fn reboot_owed(&self) -> Option<String> {
        reboot_owed(&self.outset.manifest.steps, self.state)
    }

    fn is_sure_to_run(&self, at: usize) -> bool {
        let effects = self.effects(at);
        let is_repeated = || {
            let runs_scripts = self.purpose() != Purpose::Repair && effects.reach == Reach::Code;
            runs_scripts && (self.outset.request.runs_all || !self.has_run(at))
        };
        match self.plan[at].decision {
            Decision::Skip(_) => false,
            _ if effects.awaits.is_some() => effects.awaits.iter().any(|debt| self.state.has(debt)),
            Decision::Run(RunReason::Repeats) if self.purpose().is_live() => {
                self.is_owed(at) || is_repeated()
            }
            _ => self.purpose() != Purpose::Repair,
        }
    }

    fn migrate(&self) -> Result<()> {
        let Outset { manifest, services, migration: Some(migration), .. } = self.outset else {
            return Ok(());
        };
        let unchanged = self.plan.iter().filter(|planned| !planned.decision.is_news());
        let unchanged: HashSet<_> = unchanged.map(|planned| planned.step.id.as_str()).collect();
        let is_unchanged = |id: &str| unchanged.contains(id);
        migration.carry_out(
            &services.name,
            &manifest.steps,
            &is_unchanged,
            self.state,
            &mut self.claims.borrow_mut(),
        )
    }
}

pub fn reboot_owed(steps: &[Step], state: &RunState) -> Option<String> {
    steps.iter().map(|step| step.id.clone()).find(|id| state.has(&Debt::Reboot(id.clone())))
}

fn member(planned: &PlannedStep, outset: Outset, nested: Option<&Survey>) -> Member {
    let PlannedStep { step, fingerprint, decision, .. } = *planned;
    let is_for_this_system = decision != Decision::Skip(SkipReason::OtherSystem);
    let mut effects = if is_for_this_system {
        kinds::effects(step, &outset.services.machine)
    } else {
        Effects::default()
    };
    if effects.reach == Reach::Code && outset.request.purpose.is_live() {
        let stored = step.action.blobs().filter(|blob| blob.size <= MOST_SCRIPT_BYTES);
        for text in stored.filter_map(source::cached_blob) {
            effects.words.extend(["\n", &String::from_utf8_lossy(&text)]);
        }
    }
    if outset.request.purpose.moves() {
        effects.follow_links();
    }
    // A nested bundle has to be checked again after a write to one of its paths.
    effects.reads.extend(nested.into_iter().flat_map(|survey| survey.paths.clone()));
    Member {
        id: step.id.clone(),
        owner: step.owner(),
        fingerprint,
        effects,
        runs_once: step.runs_once(),
        is_news: decision.is_news(),
        is_finished: !decision.has_work(),
        will_run: false,
        stands_for_tasks: !step.is_compiled || !decision.has_work(),
    }
}

/// The tasks of a playbook that runs once do so too.
fn with_policy_of_playbooks(mut members: Vec<Member>) -> Vec<Member> {
    let once = members.iter().filter(|member| member.runs_once).map(|member| member.id.clone());
    let once = HashSet::<String>::from_iter(once);
    members.iter_mut().for_each(|member| member.runs_once |= once.contains(&member.owner));
    members
}

fn rules(outset: Outset, state: &RunState, only_looks: bool) -> Rules {
    let Outset { manifest, request, services, .. } = outset;
    let version = request.pins.manifest;
    let mut others = state.applied().history().versions().to_vec();
    let own = others.extract_if(.., |known| known.manifest == version).last();
    let succeeded = others.iter().rfind(|other| other.has_succeeded);
    Rules {
        run: services.name.clone(),
        inside: request.lineage.parent.clone().map(|parent| (parent.run, parent.step)),
        later_outer_parts: request.lineage.later_outer_parts(&services.machine),
        version,
        has_succeeded: own.is_some_and(|own| own.has_succeeded),
        prunes: manifest.prune_removed,
        is_rollback: request.purpose == Purpose::Rollback,
        is_live: request.purpose.is_live(),
        is_bake: services.stage == BundleStage::Image,
        last_version: others.last().map(|other| other.manifest),
        returns_to: succeeded.or(others.last()).map(|other| other.manifest),
        only_looks,
    }
}
