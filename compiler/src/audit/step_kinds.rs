//! All that the compiler knows about each kind of step.
//!
//! [`StepFacts::of`] has one arm for each kind and no wildcard, so a new kind does not compile
//! until `plan` and `inspect` can show it. `diff` needs nothing more: it compares every field of
//! a step, and the files that [`Action::contents`] lists.

mod tasks;

use bootpack_bundle::{
    Absent, Action, Arg, Attributes, Config, Content, Destination, Digest, Ensure, File,
    Interpreter, LocalSsd, Mode, Origin, OsFamily, PackageSet, Packages, PackedTree, Repository,
    Scope, Script, Step, Tree, TreeNode, Units,
};
use indicatif::HumanBytes;

use crate::text::{count, shell_word};

#[derive(Debug, Default)]
pub struct StepFacts {
    /// What the step does, in one line.
    pub summary: String,
    /// Everything else that bears on it, except the content of files.
    pub details: Vec<String>,
    /// The command line, if the step is a script that always runs.
    pub argv: Option<Vec<Arg>>,
    /// The permissions that the step sets.
    pub modes: Vec<GivenMode>,
}

#[derive(Debug)]
pub struct GivenMode {
    pub path: String,
    pub mode: Mode,
    pub is_folder: bool,
}

impl StepFacts {
    pub fn of_step(step: &Step) -> Self {
        let mut facts = match step.action.destination().filter(|_| step.is_compiled) {
            Some(playbook) => Self {
                summary: format!("end of the compiled playbook {playbook}"),
                ..Self::default()
            },
            None => Self::of(&step.action),
        };
        facts.details.extend(step.origins.iter().map(origin));
        facts.details.extend(step.watched.keys().map(|id| format!("runs again when {id} changes")));
        facts
    }

    pub fn of(action: &Action) -> Self {
        match action {
            Action::File(it) => file(it),
            Action::Tree(it) => tree(it),
            Action::Script(it) => script(it),
            Action::Packages(it) => packages(it),
            Action::Config(it) => config(it),
            Action::Units(it) => units(it),
            Action::Ensure(it) => ensure(it),
            Action::LocalSsd(it) => local_ssd(it),
            Action::PackedTree(it) => packed_tree(it),
            Action::Absent(it) => absent(it),
            Action::Task(it) => tasks::facts(it),
            Action::RecordedPackages(_) => Self {
                summary: "keep the packages that the steps install at their recorded versions"
                    .to_owned(),
                ..Self::default()
            },
        }
    }
}

fn file(file: &File) -> StepFacts {
    StepFacts {
        summary: format!("write {} ({})", file.destination, content(&file.content)),
        details: attributes(&file.attributes),
        argv: None,
        modes: file_modes(file),
    }
}

fn tree(tree: &Tree) -> StepFacts {
    let top = &tree.destination;
    let top_mode = |mode| GivenMode { path: top.to_string(), mode, is_folder: true };
    let mut modes = Vec::from_iter(tree.attributes.mode.map(top_mode));
    let (mut files, mut size) = (0, 0);
    for entry in &tree.entries {
        let path = format!("{top}/{}", entry.path);
        match &entry.node {
            &TreeNode::Folder { mode } => modes.push(GivenMode { path, mode, is_folder: true }),
            TreeNode::File { mode, content } => {
                modes.push(GivenMode { path, mode: *mode, is_folder: false });
                files += 1;
                size += content.measure().map_or(0, |(_, size)| size);
            }
            TreeNode::Link { .. } => {}
        }
    }
    let summary = tree_summary(top, files, size);
    StepFacts { summary, details: attributes(&tree.attributes), argv: None, modes }
}

/// The modes of its files are known only once its index has been read, which makes it a [`Tree`].
fn packed_tree(packed: &PackedTree) -> StepFacts {
    let (destination, attributes) = (packed.destination.clone(), packed.attributes.clone());
    let summary = match packed.is_unknown() {
        true => format!("unpack an archive to {destination} (not downloaded yet)"),
        false => tree_summary(&destination, packed.files as usize, packed.bytes),
    };
    StepFacts { summary, ..tree(&Tree { destination, attributes, entries: Vec::new() }) }
}

fn tree_summary(top: &Destination, files: usize, size: u64) -> String {
    format!("copy a folder to {top} ({}, {})", count(files, "file"), HumanBytes(size))
}

fn absent(absent: &Absent) -> StepFacts {
    StepFacts { summary: format!("remove {}", absent.destination), ..StepFacts::default() }
}

fn origin(origin: &Origin) -> String {
    let verb = if origin.in_place { "read in place from" } else { "from" };
    match origin.sha256 {
        Some(sha256) => format!("{verb} {}, SHA-256 {sha256}", origin.url),
        None => format!("{verb} {}, which is not pinned yet", origin.url),
    }
}

fn script(script: &Script) -> StepFacts {
    let argv = argv(script);
    let words: Vec<_> = argv.iter().map(word).collect();
    let mut details = attributes(&script.file.attributes);
    details.extend(script.args.iter().filter_map(|arg| match arg {
        Arg::Expand { expand } => Some(format!("{expand} expands on the VM")),
        Arg::Literal(_) => None,
    }));
    details.extend(script.env.iter().map(|(k, v)| format!("env {k}={}", shell_word(v))));
    details.extend(script.secrets.iter().map(|(k, v)| format!("env {k} from secret {v}")));
    details.extend(script.user.iter().map(|user| format!("as the user {user}")));
    details.extend(script.cwd.iter().map(|folder| format!("starts in {folder}")));
    let summary = format!("run {}", words.join(" "));
    StepFacts { summary, details, argv: Some(argv), modes: file_modes(&script.file) }
}

fn packages(packages: &Packages) -> StepFacts {
    let same_everywhere = packages.sets.windows(2).all(|pair| pair[0].names == pair[1].names);
    let mut details =
        Vec::from_iter(packages.unless.as_ref().map(|probe| format!("unless {probe}")));
    details.extend(packages.refuse.iter().map(|refusal| format!("fails if {}", refusal.when)));
    for set in &packages.sets {
        let os = operating_system(set);
        details.extend((!same_everywhere).then(|| format!("on {os}: {}", set.names.join(" "))));
        details.extend(set.repositories.iter().map(|from| format!("on {os}: {}", source(from))));
    }
    details.extend(packages.then_start.iter().map(|unit| format!("then starts {unit}")));
    details.extend(packages.then_reboot.then(|| "then reboots, if it installed".to_owned()));
    let names = if same_everywhere { packages.names().join(" ") } else { "packages".to_owned() };
    StepFacts { summary: format!("install {names}"), details, ..StepFacts::default() }
}

fn config(config: &Config) -> StepFacts {
    let path = &config.file.destination;
    let summary = match &config.scope {
        Scope::File => format!("keep {path}"),
        Scope::Block => format!("keep a block in {path}"),
        Scope::Section(name) => format!("keep a block under [{name}] in {path}"),
    };
    let check = config.check.iter().map(|check| format!("checked by {}", check.file.destination));
    let restarts = config.restarts.iter().map(|unit| format!("a change restarts {unit}"));
    let details = check.chain(restarts).collect();
    StepFacts { summary, details, argv: None, modes: file_modes(&config.file) }
}

fn units(units: &Units) -> StepFacts {
    let verb = if units.start { "enable and start" } else { "enable" };
    StepFacts { summary: format!("{verb} {}", units.names.join(" ")), ..StepFacts::default() }
}

fn ensure(ensure: &Ensure) -> StepFacts {
    let script = script(&ensure.script);
    let mut details = vec![format!("unless {}", ensure.goal)];
    details.extend(ensure.inputs.iter().map(|tree| {
        format!("given {} in ./{}", count(tree.entries.len(), "file"), tree.destination)
    }));
    details.extend(ensure.fetches.iter().map(|url| format!("fetches from {url}")));
    details.extend(script.details);
    StepFacts { details, argv: None, ..script }
}

fn local_ssd(ssd: &LocalSsd) -> StepFacts {
    let (at, kind, mode) = (&ssd.mountpoint, &ssd.fs_type, ssd.permissions);
    StepFacts {
        summary: format!("mount the local SSDs at {at} (RAID 0, {kind}, mode {mode})"),
        details: vec!["formats blank disks, and fails on any that hold other data".to_owned()],
        argv: None,
        modes: vec![GivenMode { path: at.to_string(), mode, is_folder: true }],
    }
}

fn file_modes(file: &File) -> Vec<GivenMode> {
    let given = |mode| GivenMode { path: file.destination.to_string(), mode, is_folder: false };
    Vec::from_iter(file.attributes.mode.map(given))
}

fn operating_system(set: &PackageSet) -> String {
    match (&set.base, set.os_family) {
        (Some(base), _) => base.to_string(),
        (None, OsFamily::Debian) => "debian".to_owned(),
        (None, OsFamily::Rhel) => "rhel".to_owned(),
    }
}

fn source(repository: &Repository) -> String {
    let place = match repository {
        Repository::Apt { url, suite, .. } => format!("{url} {suite}"),
        Repository::Dnf { url, .. } | Repository::ReleaseRpm { url, .. } => url.clone(),
    };
    match repository.key().map(|key| (&key.fingerprint, &key.url)) {
        Some((Some(fingerprint), _)) => format!("from {place}, key {fingerprint}"),
        Some((None, url)) => format!("from {place}, any key at {url}"),
        None => format!(
            "from {place}, with no key: unsigned, and used only if the machine's own \
             repositories lack a package"
        ),
    }
}

/// A bare name is shown as `./NAME`: steps run in the temporary folder that holds it.
fn argv(script: &Script) -> Vec<Arg> {
    let destination = &script.file.destination;
    let folder = if destination.is_temporary() { "./" } else { "" };
    let command: &[&str] = match (script.interpreter, &script.file.content) {
        (Interpreter::Ansible, _) => &Interpreter::ANSIBLE_COMMAND,
        (Interpreter::Shell, Content::Text(text)) if !text.starts_with("#!") => &["bash"],
        (Interpreter::Shell, _) => &[],
    };
    let words =
        command.iter().map(|&word| word.to_owned()).chain([format!("{folder}{destination}")]);
    words.map(Arg::Literal).chain(script.args.iter().cloned()).collect()
}

fn word(arg: &Arg) -> String {
    match arg {
        Arg::Literal(text) => shell_word(text).into_owned(),
        Arg::Expand { expand } => expand.clone(),
    }
}

pub fn content(content: &Content) -> String {
    match content {
        Content::Text(text) => HumanBytes(text.len() as u64).to_string(),
        Content::Blob(blob) if blob.size == 0 && blob.sha256 != Digest::of([]) => {
            "not downloaded yet".to_owned()
        }
        Content::Blob(blob) => HumanBytes(blob.size).to_string(),
        Content::Secret(version) => format!("secret {version}"),
    }
}

fn attributes(attributes: &Attributes) -> Vec<String> {
    let parts = [
        attributes.mode.map(|mode| format!("mode {mode}")),
        attributes.owner.as_ref().map(|owner| format!("owner {owner}")),
        attributes.group.as_ref().map(|group| format!("group {group}")),
    ];
    one_line(parts).into_iter().collect()
}

/// The parts that are present, joined by commas.
pub fn one_line<const N: usize>(parts: [Option<String>; N]) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
