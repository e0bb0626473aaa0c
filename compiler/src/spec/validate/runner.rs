//! The list of runners.

use bootpack_bundle::{Attributes, BundleStage, RunPolicy, StepStage};

use super::ansible::AnsibleCoverage;
use super::carried_keys::KeySearch;
use super::destination::{DestinationUse, DestinationUses, PATH_BYTES};
use super::field::{Field, field};
use super::validator::{Purpose, Validator};
use crate::spec::codes;
use crate::spec::keys::options::Downloads;
use crate::spec::model::{Body, Runner, RunnerKind, Spec};
use crate::spec::names::is_made_of;
use crate::spec::value::{Node, Value};
use crate::spec::{keys, limits};

/// What one runner's validity depends on beyond its own keys.
struct Context<'a> {
    ansible: AnsibleCoverage<'a>,
    stage: BundleStage,
    downloads: &'a Downloads,
    uses: DestinationUses,
}

impl Validator<'_> {
    pub(super) fn runners(
        &mut self,
        settings: &Node,
        spec: &Spec,
        keys: &mut KeySearch,
    ) -> Vec<Runner> {
        let items = self.list(settings, "runners");
        if let Some(&extra) = items.get(limits::RUNNERS) {
            let problem = format!("has more than the limit of {}", limits::RUNNERS);
            self.reject::<()>(
                codes::SPEC_OVER_LIMIT,
                extra,
                &problem,
                "carry many files as one folder `source`",
            );
            return Vec::new();
        }
        let ansible = AnsibleCoverage::of(settings, &spec.options.ansible);
        let mut context = Context {
            ansible,
            stage: spec.stage,
            downloads: &spec.options.downloads,
            uses: DestinationUses::new(),
        };
        let mut runners = Vec::new();
        for (index, item) in items.into_iter().enumerate() {
            if !matches!(item.node.value, Value::Map(_)) {
                self.mismatch::<()>(item, "a list of mappings");
                continue;
            }
            let name = item.node.get("destination").and_then(Node::scalar);
            let name = name.filter(|name| name.len() <= PATH_BYTES);
            let name = name.map_or_else(|| format!("#{}", index + 1).into(), Into::into);
            self.report.subject.runner = Some(name);
            let runner = self.runner(item.node, &mut context);
            self.search_values(item.node, keys);
            if let Some(runner) = &runner {
                self.check_command_size(item.node, runner);
                match field(item.node, "source").zip(runner.body.remote()) {
                    Some((source, remote)) => {
                        self.warn_if_unpinned(settings, source, remote, &spec.pins)
                    }
                    None => self.check_source(item.node, runner, keys),
                }
            }
            runners.extend(runner);
            self.report.subject.runner = None;
        }
        runners
    }

    fn runner<'a>(&mut self, runner: &'a Node, context: &mut Context<'a>) -> Option<Runner> {
        self.check_runner_keys(runner);
        let kind = self.required(runner, "type", "shell, ansible-local or data");
        let kind = kind.and_then(|kind| self.choice(kind, keys::RUNNER_TYPES)).map(|k| match k {
            "shell" => RunnerKind::Shell,
            "data" => RunnerKind::Data,
            _ => RunnerKind::AnsibleLocal,
        });
        let policy = self.policy(runner);
        let is_check = policy.run == RunPolicy::Check;
        let downloads = if is_check { &Downloads::default() } else { context.downloads };
        let body = self.body(runner, kind, &mut context.ansible, downloads);
        let roles = self.roles(runner);
        let watch = self.watch(runner, &context.uses);

        let may_be_folder = kind == Some(RunnerKind::Data) && runner.get("source").is_some();
        let is_file = !may_be_folder || matches!(body, Some(Body::File(_) | Body::Remote(_)));
        let target = self.required(runner, "destination", "the file's path or name on the VM");
        let destination = target.and_then(|target| {
            let destination = self.destination(target, is_file)?;
            // Runners whose roles are open may never meet.
            if !runner.get("roles").is_some_and(Node::is_unknown) {
                let folder =
                    if let Some(Body::Folder(path)) = &body { Some(path.clone()) } else { None };
                // A later runner may make a folder where this one removes a file.
                let is_file = is_file && !matches!(body, Some(Body::Absent));
                let new = DestinationUse {
                    span: target.span(),
                    roles: roles.clone(),
                    is_file,
                    is_check,
                    folder,
                };
                self.use_destination(&mut context.uses, &destination, new);
            }
            Some(destination)
        });

        if is_check {
            self.limit_check(runner, kind, destination.as_ref(), policy.reboot);
        }

        let attributes = self.attributes(runner);
        if let Some((field, mode)) = field(runner, "mode").zip(attributes.mode)
            && matches!(body, Some(Body::Folder(_) | Body::Archive { .. }))
        {
            self.folder_mode(field, mode);
        }
        if let Some(secret) = field(runner, "secret")
            && destination.as_ref().is_some_and(|destination| !destination.is_temporary())
        {
            let hint = "use `stage: boot`, or a bare name for a file that only the build needs";
            if policy.stage == StepStage::Image {
                self.reject::<()>(
                    codes::SECRET_IN_IMAGE,
                    secret,
                    "cannot be baked into an image",
                    hint,
                );
            } else if policy.stage == StepStage::Any && context.stage == BundleStage::Image {
                self.warn(codes::SECRET_IN_IMAGE, secret, "is left out of an image build", hint);
            }
        }
        let (args, [env, secrets], user, cwd) = if kind == Some(RunnerKind::Data) {
            let for_scripts = ["args", "argv", "env", "secrets", "user", "cwd"];
            self.has_no_effect(runner, &for_scripts, "a data runner is written, not run");
            Default::default()
        } else {
            let is_absolute = |path: &str| path.starts_with('/') && path.len() <= PATH_BYTES;
            let cwd = field(runner, "cwd")
                .and_then(|cwd| self.matching(cwd, is_absolute, "an absolute path"))
                .map(str::to_owned);
            let user = self.account(runner, "user");
            (self.args(runner).unwrap_or_default(), self.environment(runner), user, cwd)
        };
        let (kind, destination, body) = (kind?, destination?, body?);
        Some(Runner {
            kind,
            destination,
            body,
            attributes,
            args,
            env,
            secrets,
            user,
            cwd,
            watch,
            policy,
            roles,
        })
    }

    /// Reads through all that the runner's `source` names.
    fn check_source(&mut self, node: &Node, runner: &Runner, keys: &mut KeySearch) {
        let source = field(node, "source")
            .filter(|_| !matches!(self.purpose, Purpose::Expand | Purpose::Pin));
        let Some((source, path)) = source.and_then(|it| Some((it, it.node.scalar()?))) else {
            return;
        };
        let path = self.folder.join(path);
        let files = if matches!(runner.body, Body::Folder(_)) {
            self.folder_source(source, &path, &runner.destination)
        } else {
            vec![path]
        };
        self.search_files(source, &files, keys);
    }

    fn required<'n>(&mut self, runner: &'n Node, name: &'n str, what: &str) -> Option<Field<'n>> {
        let found = field(runner, name);
        if found.is_none() {
            let hint = format!("add `{name}` with {what}");
            self.report
                .error(codes::MISSING_KEY, runner.span, format!("`{name}` is missing"))
                .hint(hint);
        }
        found
    }

    fn roles(&mut self, runner: &Node) -> Vec<String> {
        let wanted = "names separated by commas, such as controller,login";
        let is_name = |role: &str| !role.contains(['[', ']', '"']);
        let roles = self.comma_list(runner, "roles");
        let roles = roles.iter().map(|node| Field { name: "roles", node });
        roles.filter_map(|role| self.matching(role, is_name, wanted)).map(str::to_owned).collect()
    }

    fn attributes(&mut self, runner: &Node) -> Attributes {
        let (owner, group) = (self.account(runner, "owner"), self.account(runner, "group"));
        Attributes { mode: field(runner, "mode").and_then(|mode| self.mode(mode)), owner, group }
    }

    fn account(&mut self, runner: &Node, key: &str) -> Option<String> {
        // Directory services bring names such as `DOMAIN\user` and `domain users@example.com`.
        let is_name = |name: &str| {
            !name.starts_with('-')
                && name.parse() != Ok(u32::MAX)
                && is_made_of(&name.replace(|c: char| !c.is_ascii(), "_"), "_-.@$\\ ")
        };
        let wanted = match key {
            "user" => "one name or number",
            _ => "one name or number; `owner` and `group` are separate keys",
        };
        self.matching(field(runner, key)?, is_name, wanted).map(str::to_owned)
    }
}
