//! How steps bear on one another: through the paths that they write, and through `watch`.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use bootpack_bundle::{Action, Step, Task, TreeNode};

use super::playbooks::start_of;

/// The absolute paths that a step writes, as far as the manifest tells. A script's are not known.
pub fn written_paths(step: &Step) -> Vec<PathBuf> {
    let paths: Vec<PathBuf> = match &step.action {
        Action::File(file) => vec![file.destination.as_str().into()],
        Action::Absent(absent) => vec![absent.destination.as_str().into()],
        Action::Config(config) => vec![config.file.destination.as_str().into()],
        Action::Task(task) => {
            let carried = step.action.contents().into_iter().map(|(path, _)| path.into());
            task.paths().into_iter().map(PathBuf::from).chain(carried).collect()
        }
        Action::Tree(tree) => (tree.entries.iter())
            .filter(|entry| !matches!(entry.node, TreeNode::Folder { .. }))
            .map(|entry| Path::new(tree.destination.as_str()).join(&entry.path))
            .collect(),
        _ => Vec::new(),
    };
    paths.into_iter().filter(|path| path.is_absolute()).collect()
}

/// Paths that a run is going to change.
#[derive(Default)]
pub struct Touched {
    paths: BTreeSet<PathBuf>,
    /// The destinations of packed trees, whose files only their index lists.
    folders: Vec<PathBuf>,
}

impl Touched {
    pub fn add_path(&mut self, path: PathBuf) {
        self.paths.insert(path);
    }

    pub fn add(&mut self, step: &Step) {
        self.paths.extend(written_paths(step));
        self.folders.extend(packed_folder(step).map(Path::to_owned));
    }

    /// Whether the step writes, or may write, one of these paths.
    pub fn overlaps(&self, step: &Step) -> bool {
        let is_inside = |path: &Path| self.folders.iter().any(|folder| path.starts_with(folder));
        let has_any_below = |folder: &Path| {
            let next = self.paths.range(folder.to_owned()..).next();
            next.into_iter().chain(&self.folders).any(|path| path.starts_with(folder))
        };
        written_paths(step).iter().any(|path| self.paths.contains(path) || is_inside(path))
            || packed_folder(step).is_some_and(|folder| is_inside(folder) || has_any_below(folder))
    }
}

/// The steps of `new` that write a path which a step of `old` has stopped writing. That step may
/// have had the last word, and nothing else would make them put their own content back.
pub fn uncovered<'a>(old: &[Step], new: &'a [Step]) -> Vec<&'a Step> {
    let now: HashMap<_, _> = new.iter().map(|step| (&step.id, step)).collect();
    let mut given_up = Touched::default();
    for step in old {
        match now.get(&step.id) {
            Some(now) if now.action == step.action => {}
            Some(now) => {
                let kept: BTreeSet<_> = written_paths(now).into_iter().collect();
                given_up
                    .paths
                    .extend(written_paths(step).into_iter().filter(|it| !kept.contains(it)));
            }
            None => given_up.add(step),
        }
    }
    let is_any = !given_up.paths.is_empty() || !given_up.folders.is_empty();
    new.iter().filter(|step| is_any && given_up.overlaps(step)).collect()
}

fn packed_folder(step: &Step) -> Option<&Path> {
    let destination = &step.action.packed_tree()?.destination;
    (!destination.is_temporary()).then(|| Path::new(destination.as_str()))
}

/// For each id that is watched, the positions of the steps that watch it.
pub struct Watchers<'a> {
    steps: &'a [Step],
    direct: HashMap<&'a str, Vec<usize>>,
    includes_tasks: bool,
}

impl<'a> Watchers<'a> {
    /// With `includes_tasks`, a change by a compiled task counts as a change of its playbook. A boot
    /// goes without that, as it does when Ansible runs the playbook.
    pub fn new(steps: &'a [Step], includes_tasks: bool) -> Self {
        let mut direct: HashMap<_, Vec<_>> = HashMap::new();
        for (at, step) in steps.iter().enumerate() {
            step.watched
                .keys()
                .map(String::as_str)
                .for_each(|id| direct.entry(id).or_default().extend(start_of(steps, at)..=at));
        }
        Self { steps, direct, includes_tasks }
    }

    /// The steps that watch this one, and those that watch them.
    pub fn of(&self, step: &Step) -> BTreeSet<usize> {
        let (mut found, mut queue) = (BTreeSet::new(), vec![step]);
        while let Some(step) = queue.pop().filter(|_| !self.direct.is_empty()) {
            let playbook =
                step.action.task().filter(|_| self.includes_tasks).map(Task::playbook_step);
            let ids = [Some(step.id.clone()), playbook].into_iter().flatten();
            for &at in ids.filter_map(|id| self.direct.get(id.as_str())).flatten() {
                queue.extend(found.insert(at).then_some(&self.steps[at]));
            }
        }
        found
    }
}
